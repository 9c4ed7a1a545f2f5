// Calls one JavaScript function: the request comes on stdin, and the reply goes to stdout.
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const AsyncFunction = (async () => {}).constructor;
const reply = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

function compile(code, names) {
  const line = code.trim().replace(/;+$/, "");
  // What reads a service's answer is one expression, however long.
  if (["json", "status"].includes(names[0])) {
    try {
      return new AsyncFunction(...names, `return (${line}\n)`);
    } catch {}
  }
  if (line.includes("\n")) return new AsyncFunction(...names, code);
  // On one line, the value is the last expression, which may follow declarations.
  const cuts = [0, ...[...line.matchAll(/;/g)].map((found) => found.index + 1).reverse()];
  for (const cut of cuts) {
    try {
      return new AsyncFunction(...names, `${line.slice(0, cut)} return ${line.slice(cut)}`);
    } catch {}
  }
  return new AsyncFunction(...names, code);
}

// promptfoo reads TypeScript with tsx. Without it, Node 22.18 and later can still drop the types.
async function allowTypeScript(file) {
  try {
    await import(pathToFileURL(createRequire(file).resolve("tsx")));
  } catch {}
}

async function call({ code, file, function: name, provider, arguments: named }) {
  const given = Object.values(named);
  if (code !== undefined) {
    process.mainModule ??= { require: createRequire(`${process.cwd()}/`) };
    const result = await compile(code, Object.keys(named))(...given);
    return typeof result === "function" ? result(...given) : result;
  }
  if (file.endsWith("ts")) await allowTypeScript(file);
  const module = await import(pathToFileURL(file));
  const found = name ? (module[name] ?? module.default?.[name]) : (module.default?.default ?? module.default);
  if (typeof found !== "function") throw new Error(`${file} exports no function ${name || "by default"}`);
  return provider && found.prototype?.callApi ? new found(provider).callApi(...given) : found(...given);
}

let answer;
try {
  answer = JSON.stringify({ result: await call(JSON.parse(await text(process.stdin))) });
} catch (error) {
  answer = JSON.stringify({ error: String(error), code: error?.code });
}
reply(answer, () => process.exit(0));
