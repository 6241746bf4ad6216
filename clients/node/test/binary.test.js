"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { detectBackend, resetCapabilityCache, runConfined, sandboxAvailable } = require("confine-sandbox");
const { backends, binary, calls, expect, folder, model, script, setEnv } = require("./support.js");

const ok = { ...model, status: "ok", reason: null };
const print = (result) => `printf %s '${JSON.stringify(result)}'`;
const broken = {
  "crashes": "kill -KILL $$",
  "prints nothing": "exit 0",
  "prints rubbish": "echo rubbish; echo more >&2",
  "prints null": "echo null",
  "prints a status alone": print({ version: 1, status: "ok" }),
  "prints a key of the wrong type": print({ ...ok, denials: "none" }),
  "prints a later version": print({ ...ok, version: 2 }),
  "prints ok and fails": `${print(ok)}; exit 125`,
  "prints ok and crashes": `${print(ok)}; kill -KILL $$`,
};

for (const run of calls) {
  test(`${run.name}: with no binary nothing runs`, async (t) => {
    const [root, empty] = [folder(t), folder(t)];
    fs.writeFileSync(path.join(empty, "confine"), "");
    for (const CONFINE_BIN of ["", empty, path.join(empty, "missing"), path.join(empty, "confine"), path.join(empty, "confine/x")]) {
      // A CONFINE_BIN that is wrong does not give way to PATH.
      setEnv(t, { CONFINE_BIN, PATH: CONFINE_BIN ? path.dirname(binary) : empty });
      assert.equal(expect(await run(["/bin/touch", path.join(root, "ran")], { root }), "disabled/unavailable").started, false);
      assert.equal(sandboxAvailable(), false);
    }
    assert.deepEqual(fs.readdirSync(root), []);
  });

  for (const [fault, text] of Object.entries(broken)) {
    test(`${run.name}: a binary that ${fault}`, async (t) => {
      setEnv(t, { CONFINE_BIN: script(folder(t), text) });
      const result = await run(["true"], { root: folder(t), stdin: "x".repeat(1 << 20) });
      assert.equal(expect(result, "error/internal").started, true);
      assert.equal(detectBackend(), "disabled");
    });
  }

  test(`${run.name}: a binary that prints without end`, async (t) => {
    setEnv(t, { CONFINE_BIN: script(folder(t), "exec head -c 600000000 /dev/zero") });
    assert.equal(expect(await run(["true"], { root: folder(t) }), "error/internal").reason.hint, "lower maxOutput");
  });

  test(`${run.name}: no value is in confine's arguments or variables`, async (t) => {
    const seen = path.join(folder(t), "seen");
    setEnv(t, { CONFINE_BIN: script(folder(t), `{ echo "$@"; env; } >'${seen}'; exec '${binary}' "$@"`) });
    const result = await run(["sh", "-c", "echo $A; cat # dummy"], { root: folder(t), env: { A: "dummy" }, stdin: "dummy" });
    assert.equal(expect(result, "ok").stdout, "dummy\ndummy");
    assert.match(fs.readFileSync(seen, "utf8"), /^run --request -\n/);
    assert.doesNotMatch(fs.readFileSync(seen, "utf8"), /dummy/);
  });
}

test("the binary is sought in CONFINE_BIN, the package and PATH, in that order", (t) => {
  const [copy, onPath, named] = [folder(t), folder(t), folder(t)];
  fs.cpSync(path.join(__dirname, "../lib"), path.join(copy, "lib"), { recursive: true });
  const found = () => require(path.join(copy, "lib")).runConfined(["true"], { root: copy }).stdout;
  const place = (dir, name) => script(dir, print({ ...ok, stdout: name }));
  setEnv(t, { CONFINE_BIN: "", PATH: onPath });
  place(onPath, "PATH");
  assert.equal(found(), "PATH");
  place(path.join(copy, "bin", `${process.platform}-${process.arch}`), "package");
  assert.equal(found(), "package");
  process.env.CONFINE_BIN = place(named, "CONFINE_BIN");
  assert.equal(found(), "CONFINE_BIN");
});

test("a confine in the working folder is not run", (t) => {
  const [before, here] = [process.cwd(), folder(t)];
  process.chdir(here);
  t.after(() => process.chdir(before));
  script(here, ": >ran");
  setEnv(t, { CONFINE_BIN: "", PATH: ":." });
  expect(runConfined(["true"], { root: here }), "disabled/unavailable");
  assert.ok(!fs.existsSync("ran"));
});

test("detectBackend names a backend only if it works", () => {
  assert.equal(detectBackend(), backends[0]);
  assert.equal(sandboxAvailable(), true);
  for (const force of ["namespace", "landlock", "userspace"]) {
    assert.equal(detectBackend({ force }), backends.includes(force) ? force : "disabled");
  }
  for (const options of [{ force: "disabled" }, { force: "none" }, { force: 5n }, { froce: "landlock" }, 5, { get force() { throw null; } }]) {
    assert.equal(detectBackend(options), "disabled");
  }
});

test("both yes and no are cached until the cache is reset", (t) => {
  const dir = folder(t);
  setEnv(t, { CONFINE_BIN: path.join(dir, "confine") });
  assert.equal(sandboxAvailable(), false);
  script(dir, `exec '${binary}' "$@"`);
  assert.equal(sandboxAvailable(), false);
  resetCapabilityCache();
  assert.equal(sandboxAvailable(), true);
  script(dir, "exit 1");
  assert.equal(sandboxAvailable(), true);
  resetCapabilityCache();
  assert.equal(sandboxAvailable(), false);
});
