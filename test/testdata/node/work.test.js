const assert = require("node:assert");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs/promises");
const os = require("node:os");
const test = require("node:test");
const { Worker } = require("node:worker_threads");

test("a temporary file", async () => {
  const dir = await fs.mkdtemp(os.tmpdir() + "/work-");
  await fs.writeFile(dir + "/a", "text");
  await fs.copyFile(dir + "/a", dir + "/b");
  assert.equal(await fs.readFile(dir + "/b", "utf8"), "text");
});

test("a child process", () => {
  assert.equal(execFileSync(process.execPath, ["-p", "6 * 7"]).toString(), "42\n");
});

test("a worker thread", async () => {
  const worker = new Worker("require('node:worker_threads').parentPort.postMessage(42)", { eval: true });
  assert.deepEqual(await once(worker, "message"), [42]);
});
