"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { getEventListeners } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { runConfinedAsync } = require("confine-sandbox");
const { backends, expect, folder, script, setEnv, until } = require("./support.js");

const processes = () => execFileSync("ps", ["-Aww", "-o", "args"], { encoding: "utf8" });

for (const force of backends) {
  test(`on ${force}, cancelling kills a tree that ignores SIGTERM`, async (t) => {
    const [root, name, controller] = [folder(t), randomUUID(), new AbortController()];
    const tree = `trap "" TERM; (: >ready; sleep 30; :) & sleep 30; : ${name}`;
    const running = runConfinedAsync(["sh", "-c", tree], { root, force, signal: controller.signal });
    await until(() => fs.existsSync(path.join(root, "ready")));
    assert.ok(processes().includes(name));
    controller.abort();
    assert.equal(expect(await running, "error/canceled").backend, force);
    assert.ok(!processes().includes(name));
  });
}

test("a signal that is aborted before or during the start runs nothing", async (t) => {
  const [root, controller] = [folder(t), new AbortController()];
  const running = [AbortSignal.abort(), controller.signal].map((signal) => runConfinedAsync(["touch", "ran"], { root, signal }));
  controller.abort();
  for (const result of await Promise.all(running)) {
    assert.equal(expect(result, "error/canceled").started, false);
  }
  assert.deepEqual(fs.readdirSync(root), []);
});

test("cancelling ends a binary that ignores SIGTERM", { timeout: 20_000 }, async (t) => {
  const [root, controller] = [folder(t), new AbortController()];
  setEnv(t, { CONFINE_BIN: script(folder(t), `trap "" TERM; cat >/dev/null; : >'${root}/ready'; exec sleep 30`) });
  const running = runConfinedAsync(["true"], { root, signal: controller.signal });
  await until(() => fs.existsSync(path.join(root, "ready")));
  controller.abort();
  expect(await running, "error/canceled");
});

test("runs share a signal, and leave no listener on it", async (t) => {
  const { signal } = new AbortController();
  const results = await Promise.all(["a", "b", "c"].map((word) => runConfinedAsync(["echo", word], { root: folder(t), signal })));
  assert.deepEqual(results.map((result) => result.stdout), ["a\n", "b\n", "c\n"]);
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("events come in order, while the command runs", async (t) => {
  const [root, file, events] = [folder(t), path.join(folder(t), "é"), []];
  const onEvent = (event) => {
    events.push(event);
    if (event.type === "denial") {
      fs.writeFileSync(path.join(root, "heard"), "");
    }
  };
  const argv = ["sh", "-c", 'true >"$0"; until [ -e heard ]; do sleep 0.01; done; yes | head -c 3000000', file];
  const result = expect(await runConfinedAsync(argv, { root, onEvent, timeoutMs: 20_000 }), "blocked");
  assert.deepEqual(events.map((event) => event.type), ["started", "denial", "finished"]);
  assert.equal(events[1].denial.target, file);
  assert.deepEqual(events[2].result, result);
});

test("finished comes even if confine never starts", async () => {
  const events = [];
  const result = await runConfinedAsync(null, { onEvent: (event) => events.push([event.type, event.result]) });
  assert.deepEqual(events, [["finished", result]]);
});

test("an onEvent that throws or rejects becomes a warning", async (t) => {
  for (const onEvent of [() => assert.fail("oops"), async () => assert.fail("oops")]) {
    const result = await runConfinedAsync(["sleep", "0.05"], { root: folder(t), onEvent });
    assert.deepEqual(expect(result, "ok").warnings, ["onEvent failed: oops"]);
  }
});

test("a process with no descriptor to spare gets a result", (t) => {
  const program = `
    const { runConfined, runConfinedAsync } = require("confine-sandbox");
    const [argv, options, out] = [["true"], { root: process.argv[1] }, process.stdout];
    try { for (;;) fs.openSync("/dev/null"); } catch {}
    runConfinedAsync(argv, options).then((result) => out.write(result.reason.code + " " + runConfined(argv, options).reason.code));`;
  const argv = ["-c", 'ulimit -n 64; exec "$@"', "sh", process.execPath, "-e", program, folder(t)];
  assert.equal(execFileSync("sh", argv, { cwd: __dirname, encoding: "utf8" }), "setup setup");
});
