// Drives "confined mcp", in which each call has a sandbox of its own.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { assertCancels, connect, root } from "./connect.mjs";

writeFileSync(`${root}/app`, 'eval "$1"\n');
writeFileSync(`${root}/../beside`, "not the agent's");
const { client, call, sh } = await connect(["--root", root, "--timeout", "2m", "--tolerate", resolve(root, "../noise*")]);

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

mkdirSync(`${root}/sub/deep`, { recursive: true });
symlinkSync("..", `${root}/up`);
for (const dir of ["sub/deep", `${root}/sub/deep`, "./sub/../sub/deep/"]) {
  assert.equal((await call("run", { args: ["pwd"], dir })).structuredContent.stdout, `${root}/sub/deep\n`);
}
for (const dir of ["..", "../home", "../missing", "up/home", resolve(root, "../home"), "app", "missing", "a\0b"]) {
  answer = await sh(`touch ${root}/elsewhere`, { dir });
  assert.ok(answer.isError);
  assert.match(answer.content[0].text, /^dir: .* is not a folder in the root/);
}
assert.ok((await sh("true", { dir: 1 })).isError);
assert.ok(!existsSync(`${root}/elsewhere`));

answer = (await sh("echo > ../noise; true")).structuredContent;
assert.deepEqual([answer.status, answer.denials, existsSync(`${root}/../noise`)], ["ok", [], false]);
answer = (await sh("for i in $(seq 45); do echo > ../noise$i; echo > ../loud$i; done")).structuredContent;
assert.ok(answer.denials.length === 40 && answer.denials.every((denial) => denial.target.includes("loud")));
assert.deepEqual(answer.warnings, ["5 more denials are left out"]);

assert.match((await sh("sleep 300 &")).structuredContent.warnings.join("\n"), /killed 1 process.*\n.*--session/);
assert.deepEqual((await sh("sleep 0 & wait")).structuredContent.warnings, []);

// The command ends only once the client has heard of it twice.
/** @type {{ progress: number, message?: string }[]} */
const heard = [];
const onprogress = (/** @type {(typeof heard)[0]} */ note) => {
  if (note.message?.includes("step") && heard.push(note) === 2) writeFileSync(`${root}/heard`, "");
};
answer = await sh("printf 'first\\n\\033[2Jstep 2\\n'; until [ -e heard ]; do sleep 0.05; done", { timeout: 30 }, { onprogress });
assert.equal(answer.structuredContent.status, "ok");
assert.ok(heard[1].progress > heard[0].progress);
assert.match(heard[1].message, /^running for \d+s: \\\w+\[2Jstep 2$/);

await assertCancels(sh);
assert.equal((await sh("true")).structuredContent.status, "ok");

await client.close();
console.log("all held");
