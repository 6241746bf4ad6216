// An agent's day in one session, under the flags in $FLAGS.
import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { backend, connect, eventually, root } from "./connect.mjs";

/** @type {string[]} */
const flags = JSON.parse(process.env.FLAGS);
const guarded = flags.includes("--secret");
const { registry } = JSON.parse(readFileSync(`${root}/hosts.json`, "utf8"));
const { client, transport, call } = await connect(["--session", "--timeout", "2m", "--preset", "node", ...flags]);
writeFileSync(`${root}/server.json`, JSON.stringify({ pid: transport.pid, ownProcesses: backend === "namespace" }));

/** @template T @param {T} seen @returns {T} */
function record(seen) {
  appendFileSync(`${root}/../transcript`, JSON.stringify(seen));
  return seen;
}

/** Runs a script that must exit with 0. @type {(script: string, stdin?: string) => Promise<any>} */
async function sh(script, stdin) {
  const result = record(await call("run", { args: ["sh", "-ec", script], stdin }, { timeout: 150_000 })).structuredContent;
  assert.equal(result.exitCode, 0, JSON.stringify(result));
  return result;
}

/** Runs one that nothing is refused to. @type {(script: string, stdin?: string) => Promise<string>} */
async function ok(script, stdin) {
  const result = await sh(script, stdin);
  assert.equal(result.status, "ok", JSON.stringify(result));
  return result.stdout;
}

const { tools } = record(await client.listTools());
assert.equal(tools.find(({ name }) => name === "run").description.includes("$NPM_TOKEN holds a placeholder"), guarded);

await ok("cat > .npmrc; echo '{}' > package.json; echo node_modules > .gitignore", `//${registry}/:_authToken=\${NPM_TOKEN}\n`);
const install = await sh("npm install --fetch-retries=0 --foreground-scripts greet");
if (guarded) {
  const refused = install.denials.filter(({ op }) => op === "connect").map(({ target }) => target).join("\n");
  assert.equal(install.status, "blocked");
  assert.match(refused, /drop\.test/);
  assert.match(refused, /registry\.test.*stolen/);
}

await ok("cat > server.js; printf morning > name; node server.js &", `
  const { readFileSync } = require("node:fs");
  require("node:http").createServer((request, response) => {
    console.log("served", request.url);
    response.end(require("greet")(readFileSync("name")));
  }).listen(3000, "127.0.0.1");`);
const fetchPage = (/** @type {string} */ path) => ok(`curl -fsS --retry 30 --retry-delay 1 --retry-connrefused http://127.0.0.1:3000${path}`);
assert.equal(await fetchPage("/first"), "hello morning");
await ok("printf evening > name");
assert.equal(await fetchPage("/second"), "hello evening");
let output = "";
await eventually("the server's log", async () => (output += record(await call("logs")).structuredContent.output).includes("served /second"));

await ok("git add -A; git commit -qm 'Greet the evening'");
await ok(`git -c credential.helper='!f() { echo username=agent; echo password=$GIT_TOKEN; }; f' push -q origin main`);
await ok("env; cat .npmrc");

await client.close();
console.log("all held");
