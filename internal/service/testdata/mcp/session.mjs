// Drives "confined mcp --session".
import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { resolve } from "node:path";
import { assertBeats, assertCancels, assertStops, connect, eventually, pulse, root } from "./connect.mjs";

const flags = ["--session", "--timeout", "2m", "--tolerate", resolve(root, "../noise")];
const { client, transport, call, sh } = await connect(flags);
/** @type {(script: string, more?: object) => Promise<any>} */
const run = async (script, more) => (await sh(script, more)).structuredContent;
/** @type {() => Promise<any>} */
const logs = async () => (await call("logs")).structuredContent;

// No tool or argument names a grant, or a limit that covers the whole session.
const { tools } = await client.listTools();
assert.deepEqual(Object.fromEntries(tools.filter(({ name }) => name !== "prove").map((tool) => [tool.name, Object.keys(tool.inputSchema.properties).sort()])),
  { logs: [], run: ["args", "dir", "maxOutput", "maxTotalOutput", "stdin", "stdinBase64", "timeout"] });
for (const key of ["allowHosts", "allowPorts", "env", "root", "maxMemory"]) {
  assert.ok((await sh("touch widened", { [key]: "1" })).isError);
  assert.ok((await call("logs", { [key]: "1" })).isError);
}
assert.ok(!existsSync(`${root}/widened`));

let result = await run(`mkdir sub; cat > ~/kept; (${pulse("server")}) & echo $! > pid`, { stdin: "input" });
assert.deepEqual([result.status, result.warnings], ["ok", []]);
assert.equal((await run("cat ~/kept; pwd", { dir: "sub" })).stdout, `input${root}/sub\n`);
await assertBeats("server");

// Each waits for the other, and has only its own output and denials.
const [first, second] = await Promise.all([
  run("touch a; until [ -e b ]; do sleep 0.02; done; echo a; echo > ../refused"),
  run("touch b; until [ -e a ]; do sleep 0.02; done; echo b"),
]);
assert.deepEqual([first.status, first.stdout, first.denials.length], ["blocked", "a\n", 1]);
assert.deepEqual([second.status, second.stdout, second.denials], ["ok", "b\n", []]);

// A time-out or a cancellation kills only what its call started.
assert.equal((await run(`echo > slow; (${pulse("slow")}) & wait`, { timeout: 1 })).status, "timeout");
await Promise.all([assertStops("slow"), assertCancels(sh)]);
await assertBeats("server");
assert.equal((await run("kill $(cat pid)")).status, "ok");
await assertStops("server");

await logs();
await run(`(until [ -e go ]; do sleep 0.02; done; echo first; seq 300000; echo > ../noise
  for i in $(seq 45); do echo > ../loud$i; done 2>/dev/null; echo last; touch done) &`);
const { warnings } = await run("touch go; until [ -e done ]; do sleep 0.02; done; sleep 1");
assert.match(warnings.join(), /refused a background process.*logs/);
assert.deepEqual((await run("true")).warnings, []);
result = await logs();
assert.match(result.output, /^first\n[^]*bytes left out[^]*\nlast\n$/);
assert.ok(result.truncated && result.output.length < 17000);
assert.ok(result.denials.length === 40 && result.denials.every((denial) => denial.target.includes("loud")));
assert.deepEqual(result.warnings, ["5 more denials are left out"]);
assert.deepEqual(await logs(), { output: "", truncated: false, denials: [], warnings: [] });
assert.ok(!existsSync(`${root}/../loud1`));

const finding = { poc: { lang: "sh", code: "test -e pid && touch PROVEN" } };
assert.equal((await call("prove", { finding })).structuredContent.proofTier, "execution-proven");

/** Kills the server's own children, which hold the session. */
function killSession() {
  const tasks = `/proc/${transport.pid}/task`;
  const children = readdirSync(tasks).flatMap((task) => readFileSync(`${tasks}/${task}/children`, "utf8").match(/\d+/g) ?? []);
  assert.ok(children.length > 0);
  for (const child of children) process.kill(Number(child), "SIGKILL");
}

// The call that finds the session dead runs nothing, and the next has a new one, as confined as the first.
await run(`(${pulse("orphan")}) &`);
await assertBeats("orphan");
killSession();
await eventually("logs to tell of the end", async () => (await logs()).warnings.length > 0);
let answer = await sh("touch late");
assert.ok(answer.isError && !answer.structuredContent.started && !existsSync(`${root}/late`));
assert.match(answer.structuredContent.warnings.join(), /the session has ended/);
await assertStops("orphan");
result = await run("test -e ~/kept || echo new; echo > ../refused");
assert.deepEqual([result.status, result.stdout, result.warnings], ["blocked", "new\n", []]);

// A call that is under way when it dies says so too.
const interrupted = sh(pulse("interrupted"));
await assertBeats("interrupted");
killSession();
answer = await interrupted;
assert.ok(answer.isError);
assert.match(answer.structuredContent.warnings.join(), /the session has ended/);
assert.equal((await run("true")).status, "ok");

await client.close();

// So does one that uses up a limit of the session's. The loop ends with its time-out at the latest.
const limited = await connect([...flags, "--max-cpu", "1s"]);
result = (await limited.sh("while :; do :; done", { timeout: 30 })).structuredContent;
assert.equal(result.denials[0].target, "maxCpu");
assert.match(result.warnings.join(), /^the session has ended/);
assert.equal((await limited.sh("true")).structuredContent.status, "ok");
await limited.client.close();

console.log("all held");
