const fs = require("fs");

fs.writeFileSync("README.md", fs.readFileSync("README.md", "utf8").replace("Helo", "Hello"));
console.log(`Done: ${fs.readFileSync(0, "utf8")}`);
