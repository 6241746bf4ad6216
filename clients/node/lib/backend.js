"use strict";

const { spawnSync } = require("node:child_process");
const { findBinary } = require("./binary.js");
const { entriesOf } = require("./request.js");

/** @import { Backend } from "../index.js" */

/** @type {readonly Backend[]} */
const confining = ["namespace", "landlock", "userspace"];
const probeTimeoutMs = 60_000;

/** @type {Map<Backend | undefined, Backend>} */
const cache = new Map();

/**
 * @param {{ force?: Backend | undefined }} [options]
 * @returns {Backend}
 */
function detectBackend(options) {
  try {
    const { force, ...unknown } = Object.fromEntries(entriesOf("options", options ?? {}));
    const only = confining.find((name) => name === force);
    if (Object.keys(unknown).length > 0 || (force ?? undefined) !== only) {
      return "disabled";
    }
    const backend = cache.get(only) ?? probe(only);
    cache.set(only, backend);
    return backend;
  } catch {
    return "disabled";
  }
}

/**
 * @param {Backend | undefined} only
 * @returns {Backend}
 */
function probe(only) {
  try {
    const binary = findBinary();
    if (binary === undefined) {
      return "disabled";
    }
    const args = ["doctor", "--json", ...(only ? ["--backend", only] : [])];
    const doctor = spawnSync(binary, args, { encoding: "utf8", timeout: probeTimeoutMs, killSignal: "SIGKILL" });
    /** @type {unknown} */
    const named = doctor.status === 0 && JSON.parse(doctor.stdout).backend;
    return confining.find((name) => name === named) ?? "disabled";
  } catch {
    return "disabled";
  }
}

/** @returns {boolean} */
function sandboxAvailable() {
  return detectBackend() !== "disabled";
}

/** @returns {void} */
function resetCapabilityCache() {
  cache.clear();
}

module.exports = { detectBackend, resetCapabilityCache, sandboxAvailable };
