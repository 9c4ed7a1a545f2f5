// jest-junit writes a test that is still to do as one that passed. It adds these properties to each test.
module.exports = (test) => (test.status === "todo" ? { status: "todo" } : {});
