"use strict";

// Usage: CONFINE_BIN=/path/to/confine node bench/overhead.js [ROUNDS]
//
// Times each call against spawning the binary with the same request, and fails if one costs over 5 ms more.

const { spawn, spawnSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { runConfined, runConfinedAsync } = require("../lib/index.js");

/** @typedef {() => boolean | Promise<boolean>} Call Reports whether the run was ok. */

const allowedMs = 5;
const rounds = Number(process.argv[2] ?? 200);
const binary = process.env.CONFINE_BIN || "confine";
const root = fs.mkdtempSync(path.join(os.tmpdir(), "confine-bench-"));
const args = ["run", "--request", "-"];
const input = JSON.stringify({ args: ["true"], root });

/** @type {Call} */
async function bareAsync() {
  const child = spawn(binary, args);
  child.stdin.end(input);
  await once(child, "close");
  return child.exitCode === 0;
}

/** @type {[name: string, bare: Call, client: Call][]} */
const pairs = [
  ["runConfined", () => spawnSync(binary, args, { input }).status === 0, () => runConfined(["true"], { root }).status === "ok"],
  ["runConfinedAsync", bareAsync, async () => (await runConfinedAsync(["true"], { root })).status === "ok"],
  ["with onEvent", bareAsync, async () => (await runConfinedAsync(["true"], { root, onEvent() {} })).status === "ok"],
];

/**
 * @param {Call} call
 * @returns {Promise<number>}
 */
async function time(call) {
  const began = performance.now();
  if (!(await call())) {
    throw new Error("a run failed: see confine doctor");
  }
  return performance.now() - began;
}

/**
 * @param {number[]} values
 * @returns {number}
 */
function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;
}

/** @returns {Promise<void>} */
async function main() {
  for (const [name, bare, client] of pairs) {
    const bases = [];
    const extras = [];
    // Taking turns gives both the same load.
    for (let round = 0; round < rounds; round++) {
      const base = await time(bare);
      bases.push(base);
      extras.push((await time(client)) - base);
    }
    console.log(`${name}: ${median(extras).toFixed(2)} ms more than the binary's ${median(bases).toFixed(2)} ms`);
    if (!(median(extras) <= allowedMs)) {
      process.exitCode = 1;
    }
  }
}

main().finally(() => fs.rmSync(root, { recursive: true }));
