// Drives "confined mcp" with the official client, which checks each structured
// result against the tool's output schema. Arguments: CONFINED ROOT BACKEND.
import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, root, backend] = process.argv.slice(2);
writeFileSync(`${root}/app`, 'eval "$1"\n');
writeFileSync(`${root}/../beside`, "not the agent's");

const client = new Client({ name: "test", version: "1" });
const args = ["mcp", "--root", root, "--backend", backend, "--timeout", "2m"];
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const call = (name, input, options) => client.callTool({ name, arguments: input }, options);
const sh = (script, more, options) => call("run", { args: ["sh", "-c", script], ...more }, options);

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name).sort(), ["prove", "run"]);
assert.ok(tools.every((tool) => tool.outputSchema && tool.inputSchema.additionalProperties === false));

let answer = await sh("cat > kept; echo hello", { stdin: "input" });
assert.equal(answer.structuredContent.status, "ok");
assert.equal(answer.structuredContent.stdout, "hello\n");
assert.deepEqual(JSON.parse(answer.content[0].text), answer.structuredContent);
assert.equal(readFileSync(`${root}/kept`, "utf8"), "input");

answer = await sh("cat ../beside; echo x > ../outside");
assert.equal(answer.structuredContent.status, "blocked");
assert.equal(answer.structuredContent.stdout, "");
assert.ok(!existsSync(`${root}/../outside`));

answer = (await sh("echo first; seq 300000; echo last")).structuredContent;
assert.ok(answer.truncated && answer.stdout.length < 17000);
assert.match(answer.stdout, /^first\n[^]*bytes left out[^]*\nlast\n$/);

for (const source of ["/dev/zero", "/dev/urandom"]) {
  answer = await sh(`echo first; head -c 16000 ${source}; echo last`);
  assert.ok(answer.structuredContent.truncated && answer.content[0].text.length < 36000);
  assert.match(answer.structuredContent.stdout, /^first\n[^]*bytes left out[^]*last\n$/);
}
assert.equal((await sh("printf '\\377'")).structuredContent.stdoutBase64, "/w==");

assert.equal((await sh("sleep 30", { timeout: 0.2 })).structuredContent.status, "timeout");
assert.match((await sh("true", { timeout: "1h" })).structuredContent.warnings[0], /timeout is 2m/);
for (const key of ["root", "write", "allowNetwork", "files"]) {
  answer = await sh("touch widened", { [key]: {} });
  assert.ok(answer.isError && answer.content[0].text.includes(key));
}
assert.ok(!existsSync(`${root}/widened`));
answer = await call("run", { args: ["no-such-program"] });
assert.ok(answer.isError && answer.structuredContent.reason.code === "not-found");

const finding = { id: "F1", poc: { lang: "sh", code: "sh app 'touch PROVEN'" } };
answer = (await call("prove", { finding })).structuredContent;
assert.deepEqual([answer.id, answer.proofTier], ["F1", "execution-proven"]);
assert.ok(!existsSync(`${root}/PROVEN`));
assert.ok((await call("prove", {})).isError);

// The command is dead once its file stops growing, long before its time-out.
const abort = new AbortController();
const cancelled = assert.rejects(sh("while echo >> pulse; do sleep 0.05; done", {}, { signal: abort.signal }));
while (!existsSync(`${root}/pulse`)) await sleep(20);
abort.abort();
await cancelled;
for (let size = -1, tries = 0; size !== statSync(`${root}/pulse`).size; tries++) {
  assert.ok(tries < 10, "the cancelled command still runs");
  size = statSync(`${root}/pulse`).size;
  await sleep(1000);
}
assert.equal((await sh("true")).structuredContent.status, "ok");

await client.close();
console.log("all held");
