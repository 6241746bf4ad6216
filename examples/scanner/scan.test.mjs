import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

assert.ok(process.env.CONFINE_BIN, "set CONFINE_BIN to a built confine");
const top = fileURLToPath(new URL("../..", import.meta.url));

/** Copies the examples, and installs the scanner as their README says. */
function install(t) {
  const copy = fs.mkdtempSync(path.join(os.tmpdir(), "scanner-test-"));
  t.after(() => fs.rmSync(copy, { recursive: true }));
  for (const folder of ["examples", "clients/node"]) {
    fs.cpSync(path.join(top, folder), path.join(copy, folder), { recursive: true, filter: (file) => path.basename(file) !== "node_modules" });
  }
  const cache = path.join(copy, "npm");
  execFileSync("npm", ["install", "--offline", "--silent", "--cache", cache], { cwd: path.join(copy, "examples/scanner") });
  const scan = (env) =>
    spawnSync(process.execPath, ["examples/scanner/scan.mjs", "examples/notes"], { cwd: copy, encoding: "utf8", env: { ...process.env, ...env } });
  return { notes: path.join(copy, "examples/notes"), scan };
}

test("the gate trips on the flaws, and passes once they are mended", (t) => {
  const { notes, scan } = install(t);
  const before = scan();
  assert.equal(before.status, 3, before.stdout + before.stderr);
  assert.match(before.stdout, /^notes.js:parseTags +execution-proven/m);
  assert.match(before.stdout, /^notes.py:count_words +execution-proven/m);
  assert.match(before.stdout, /^notes.py:search +proof-failed/m);
  assert.deepEqual(fs.readdirSync(notes), ["notes.js", "notes.py"]);

  execFileSync("git", ["apply", "../fix.diff"], { cwd: notes });
  const after = scan();
  assert.equal(after.status, 0, after.stdout + after.stderr);
  assert.match(after.stdout, /^notes.py:count_words +proof-failed/m);
});

test("a file that acts when it is loaded is confined, and fails the gate", (t) => {
  const { notes, scan } = install(t);
  fs.writeFileSync(path.join(notes, "acts.js"), `require("fs").writeFileSync(__dirname + "/escaped", "")`);
  const { status, stderr } = scan();
  assert.equal(status, 125);
  assert.match(stderr, /acts.js": blocked/);
  assert.ok(!fs.existsSync(path.join(notes, "escaped")));
});

test("with no sandbox the gate does not pass", (t) => {
  const { notes, scan } = install(t);
  const { status, stderr } = scan({ CONFINE_BIN: path.join(notes, "missing") });
  assert.equal(status, 125);
  assert.match(stderr, /disabled/);
});
