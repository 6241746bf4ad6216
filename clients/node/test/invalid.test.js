"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { test } = require("node:test");
const { runConfined, runConfinedAsync } = require("confine-sandbox");
const { calls, expect, folder, setEnv } = require("./support.js");

const touch = ["touch", "ran"];
const circular = {};
circular.self = circular;
const revoked = Proxy.revocable({}, {});
revoked.revoke();
const throwing = (name, thrown) => Object.defineProperty({}, name, { enumerable: true, get: () => { throw thrown; } });

const badLimits = [0, -1, NaN, -Infinity, null, true, 5n, [5], {}];
const badOptions = [
  ...[...badLimits, "5", "none"].flatMap((limit) => [
    { timeoutMs: limit },
    { limits: { maxProcs: limit } },
    { limits: { maxFileSizeKb: limit } },
    { limits: { maxAddressSpaceKb: limit } },
  ]),
  ...badLimits.map((limit) => ({ maxMemory: limit })),
  { timeoutMs: 1e300 }, { limits: { maxProcs: 1.5 } }, { limits: { maxMemory: 5 } }, { limits: 5 },
  { allowNetwrok: true }, { allowNetwrok: null }, { allowNetwrok() {} }, { allowNetwrok: [] }, { "allow-network": true },
  { args: ["true"] }, { version: 1 }, { json: false }, { stdinBase64: "" }, JSON.parse('{"__proto__": {}}'),
  { timeout: 5, timeoutMs: 5 }, { force: "landlock", backend: "namespace" }, { maxProcs: 5, limits: { maxProcs: 5 } },
  { force: "none" }, { force: "" }, { allowNetwork: "maybe" }, { hide: null }, { hide: [undefined] }, { hide: new Set(["x"]) },
  { hide: Symbol("x") }, { hide: circular }, { hide: "a\ud800" }, { dir: "a\0b" },
  { env: circular }, { env: new Map([["A", "b"]]) }, { env: { A: 1n } }, { env: { A: "a\0b" } }, { env: { "A=B": "c" } },
  { env: throwing("A", new Error("no")) }, { env: revoked.proxy },
  { stdin: 5 }, { stdin: "\udc00" }, { passFd: 1 }, { passFd: 2 ** 31 }, { passFd: 999 }, { signal: {} }, { onEvent: 5 },
];

for (const run of calls) {
  test(`${run.name}: a bad command runs nothing`, async (t) => {
    const root = folder(t);
    const commands = [null, undefined, "touch ran", [], [""], {}, revoked.proxy, new Array(2 ** 32 - 1)];
    for (const argv of [...commands, ...[null, 5, 5n, "a\0b", "\ud800", circular].map((arg) => [...touch, arg])]) {
      assert.equal(expect(await run(argv, { root }), "error/invalid").started, false);
    }
    assert.deepEqual(fs.readdirSync(root), []);
    expect(await run(touch, { root }), "ok");
    assert.deepEqual(fs.readdirSync(root), ["ran"]);
  });

  test(`${run.name}: a bad option runs nothing`, async (t) => {
    const root = folder(t);
    for (const [index, options] of badOptions.entries()) {
      const result = await run(touch, { root, ...options });
      assert.deepEqual(fs.readdirSync(root), [], `option ${index}: ${Object.keys(options)}`);
      assert.equal(expect(result, "error/invalid").started, false);
    }
    expect(await run(touch, Object.assign(Object.create({ hide: "x" }), { root })), "error/invalid");
    assert.match((await run(touch, { root, allowNetwrok: true })).reason.message, /allow-network/);
    assert.match((await run(touch, { root, timeoutMs: NaN })).reason.message, /^timeoutMs: want a positive number/);
  });

  test(`${run.name}: the root has no default`, async (t) => {
    const [before, here] = [process.cwd(), folder(t)];
    process.chdir(here);
    t.after(() => process.chdir(before));
    const unreadable = [revoked.proxy, ...[new Error("no"), null, revoked.proxy, Object.create(null)].map((e) => throwing("root", e))];
    for (const options of [undefined, null, here, {}, ...["", null, undefined, [], 5, true].map((root) => ({ root })), ...unreadable]) {
      expect(await run(touch, options), "error/invalid");
    }
    assert.deepEqual(fs.readdirSync(here), []);
    expect(await run(touch, { root: "." }), "ok");
    assert.deepEqual(fs.readdirSync(here), ["ran"]);
  });
}

test("an option that could not take effect is refused", async (t) => {
  const root = folder(t);
  expect(runConfined(touch, { root, signal: new AbortController().signal }), "error/invalid");
  expect(runConfined(touch, { root, onEvent() {} }), "error/invalid");
  expect(await runConfinedAsync(touch, { root, onEvent() {}, events: `${root}/events` }), "error/invalid");
  assert.deepEqual(fs.readdirSync(root), []);
});

test("a root called ~ is never the home folder", (t) => {
  const [before, here, home] = [process.cwd(), folder(t), folder(t)];
  setEnv(t, { HOME: home });
  process.chdir(here);
  t.after(() => process.chdir(before));
  fs.mkdirSync("~");
  for (const root of ["~", "~/"]) {
    expect(runConfined(touch, { root }), "error/invalid");
  }
  expect(runConfined(touch, { root: "./~" }), "ok");
  assert.deepEqual([fs.readdirSync(home), fs.readdirSync("~")], [[], ["ran"]]);
});
