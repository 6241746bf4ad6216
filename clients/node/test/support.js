"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { resetCapabilityCache, runConfined, runConfinedAsync } = require("confine-sandbox");

assert.ok(process.env.CONFINE_BIN, "set CONFINE_BIN to a built confine");
const binary = path.resolve(process.env.CONFINE_BIN);
const saved = process.env;
const backends = process.platform === "linux" ? ["namespace", "landlock"] : ["userspace"];

function folder(t) {
  const made = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "confine-node-")));
  t.after(() => fs.rmSync(made, { recursive: true }));
  return made;
}

/** Sets variables for one test. Tests in a file run one at a time. */
function setEnv(t, variables) {
  process.env = { ...saved, ...variables };
  resetCapabilityCache();
  t.after(() => {
    process.env = saved;
    resetCapabilityCache();
  });
}

/** Writes a shell script called confine, and returns its path. */
function script(dir, text) {
  fs.mkdirSync(dir, { recursive: true });
  const file = path.join(dir, "confine");
  fs.writeFileSync(file, `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  return file;
}

const model = runConfined(["true"], { root: os.tmpdir(), force: "disabled" });
assert.match(model.reason.message, /disabled backend/, "the model must be the binary's own result");

/** Checks that result has the binary's keys and this verdict, which is a status or "status/reason". */
function expect(result, verdict) {
  assert.equal([result.status, result.reason?.code].filter(Boolean).join("/"), verdict, JSON.stringify(result).slice(0, 2000));
  assert.deepEqual(Object.keys(result).filter((key) => !key.endsWith("Base64")), Object.keys(model));
  assert.deepEqual(Object.keys(result.usage), Object.keys(model.usage));
  assert.deepEqual(Object.keys(result.reason ?? model.reason), Object.keys(model.reason));
  return result;
}

async function until(condition) {
  for (const deadline = Date.now() + 20_000; !condition(); await sleep(10)) {
    assert.ok(Date.now() < deadline, `still false: ${condition}`);
  }
}

const calls = [runConfined, runConfinedAsync];

module.exports = { backends, binary, calls, expect, folder, model, script, setEnv, until };
