"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const vm = require("node:vm");
const { backends, calls, expect, folder } = require("./support.js");

for (const run of calls) {
  for (const force of backends) {
    test(`${run.name} on ${force}: a write outside the root needs a grant`, async (t) => {
      const [root, outside] = [folder(t), folder(t)];
      const file = path.join(outside, "file");
      const refused = expect(await run(["touch", file], { root, force }), "blocked");
      assert.equal(refused.backend, force);
      assert.equal(refused.denials[0].target, file);
      assert.ok(!fs.existsSync(file));
      expect(await run(["touch", file], { root, force, write: [outside] }), "ok");
      assert.ok(fs.existsSync(file));
    });
  }

  test(`${run.name}: each way to end`, async (t) => {
    const root = folder(t);
    assert.equal(expect(await run(["sh", "-c", "exit 7"], { root }), "nonzero").exitCode, 7);
    assert.ok(expect(await run(["sleep", "20"], { root, timeoutMs: 50.5 }), "timeout").timedOut);
    expect(await run(["no-such-program"], { root }), "error/not-found");
    expect(await run(["touch", "ran"], { root, force: "disabled" }), "disabled/unavailable");
    assert.deepEqual(fs.readdirSync(root), []);
  });

  test(`${run.name}: arguments, variables and input arrive unchanged`, async (t) => {
    const root = folder(t);
    const odd = "-é😀 $(x) 'a'\n";
    const options = { root, env: { A: odd, B: 2, C: undefined }, stdin: `${odd}\0` };
    const text = await run(["sh", "-c", 'printf %s "$1$A$B${C-unset}"; cat', "sh", odd], options);
    assert.equal(expect(text, "ok").stdout, `${odd}${odd}2unset${odd}\0`);
    const bytes = await run(["cat"], { root, stdin: new Uint8Array([1, 255, 0, 2]).subarray(1, 3) });
    assert.deepEqual([...Buffer.from(bytes.stdoutBase64, "base64")], [255, 0]);
    assert.equal(expect(await run(["cat"], { root, stdin: null }), "ok").stdout, "");
    assert.equal((await run(["printenv", "CONFINE_BIN"], { root })).stdout, "");
    assert.equal((await run(["printenv", "CONFINE_BIN"], { root, env: process.env })).stdout.trim(), process.env.CONFINE_BIN);
    expect(await run(["true"], vm.runInNewContext("({ root, limits: {} })", { root })), "ok");
  });

  test(`${run.name}: limits have their units, and Infinity lifts one`, async (t) => {
    const root = folder(t);
    const write = ["sh", "-c", "head -c 5000 /dev/zero >file"];
    expect(await run(write, { root, limits: { maxFileSizeKb: 4 } }), "blocked");
    assert.equal(fs.statSync(path.join(root, "file")).size, 4096);
    const show = ["sh", "-c", "ulimit -f; ulimit -v"];
    const limits = { maxProcs: Infinity, maxFileSizeKb: Infinity, maxAddressSpaceKb: 500_000 };
    assert.equal(expect(await run(show, { root, timeoutMs: Infinity, limits }), "ok").stdout, "unlimited\n500000\n");
    const forks = await run(["sh", "-c", "sleep 1 & sleep 1 & sleep 1 & wait"], { root, limits: { maxProcs: 2 } });
    assert.equal(expect(forks, "blocked").denials[0].target, "maxProcs");
  });

  test(`${run.name}: passFd gives the command a descriptor`, async (t) => {
    const file = path.join(folder(t), "log");
    const fd = fs.openSync(file, "w");
    t.after(() => fs.closeSync(fd));
    expect(await run(["bash", "-c", `echo hello >&${fd}`], { root: folder(t), passFd: fd }), "ok");
    assert.equal(fs.readFileSync(file, "utf8"), "hello\n");
  });

  test(`${run.name}: 100 MB of output`, async (t) => {
    const flood = ["sh", "-c", "yes 0123456789012345678901234567890123456789 | head -c 100000000"];
    const cut = expect(await run(flood, { root: folder(t) }), "ok");
    assert.deepEqual([cut.truncated, cut.stdout.length], [true, 8 << 20]);
    const whole = expect(await run(flood, { root: folder(t), maxOutput: Infinity }), "ok");
    assert.deepEqual([whole.truncated, whole.stdout.length], [false, 100_000_000]);
  });

  test(`${run.name}: a large input that is not read`, async (t) => {
    expect(await run(["true"], { root: folder(t), stdin: Buffer.alloc(8 << 20) }), "ok");
  });
}
