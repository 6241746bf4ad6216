"use strict";

/** @import { Reason, Result, Status } from "../index.js" */
/** @typedef {{ stdout: Buffer, stderr: Buffer, status: number | null, signal: string | null }} Exit */

const resultVersion = 1;
/** @type {readonly Status[]} */
const statuses = ["disabled", "error", "timeout", "blocked", "nonzero", "ok"];
/** The longest result that Node can parse. */
const maxResultBytes = require("node:buffer").constants.MAX_STRING_LENGTH;
const maxQuoted = 1000;

/**
 * The result of a call for which confine gave none.
 * @param {Reason["code"]} code
 * @param {string} message
 * @param {{ hint?: string, started?: boolean }} [more]
 * @returns {Result}
 */
function failure(code, message, { hint = "", started = false } = {}) {
  return {
    version: resultVersion,
    status: code === "unavailable" ? "disabled" : "error",
    denied: false,
    exitCode: null,
    signal: null,
    timedOut: false,
    backend: "disabled",
    started,
    reason: { code, message, hint },
    unsupported: [],
    truncated: false,
    denialSource: "stderr",
    denials: [],
    usage: { wallMs: 0, cpuMs: 0, peakMemoryBytes: 0, memoryMethod: "none" },
    warnings: [],
    stdout: "",
    stderr: started ? "" : message,
  };
}

/**
 * @param {string} [message]
 * @returns {Result}
 */
function noBinary(message = "find confine: it is not in CONFINE_BIN, in this package or on PATH") {
  return failure("unavailable", message, { hint: "install confine, or set CONFINE_BIN to its path" });
}

/**
 * @param {NodeJS.ErrnoException} error
 * @returns {Result}
 */
function notSpawned(error) {
  const message = `start confine: ${describe(error)}`;
  const missing = ["EACCES", "ELOOP", "ENOENT", "ENOEXEC", "ENOTDIR"].includes(error.code ?? "");
  return missing ? noBinary(message) : failure("setup", message);
}

/** @returns {Result} */
function tooLarge() {
  const message = `read the result: it is larger than the ${maxResultBytes} bytes that Node can parse`;
  return failure("internal", message, { hint: "lower maxOutput", started: true });
}

/**
 * Returns what confine printed, if that is a whole result and its exit agrees with it.
 * @param {Exit} exit
 * @returns {Result | undefined}
 */
function printedResult({ stdout, status }) {
  try {
    /** @type {Result} */
    const result = JSON.parse(stdout.toString());
    const known = result.version === resultVersion && statuses.includes(result.status);
    return known && hasEveryKey(result) && status !== null && (result.status === "ok") === (status === 0) ? result : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {object} result
 * @returns {boolean}
 */
function hasEveryKey(result) {
  const found = new Map(Object.entries(result));
  return Object.entries(failure("internal", "")).every(([key, model]) =>
    model === null || key === "reason" ? found.has(key) : found.get(key)?.constructor === model.constructor,
  );
}

/**
 * @param {Exit} exit
 * @returns {Result}
 */
function noResult({ stderr, status, signal }) {
  const end = signal ? `died of ${signal}` : `exited with ${status}`;
  const said = stderr.subarray(0, maxQuoted).toString().trim();
  return failure("internal", `confine ${end} and gave no valid result${said && `: ${JSON.stringify(said)}`}`, { started: true });
}

/**
 * Anything can be thrown, even a value that throws when it is read.
 * @param {unknown} thrown
 * @returns {string}
 */
function describe(thrown) {
  try {
    return String(thrown instanceof Error ? thrown.message : thrown).slice(0, maxQuoted);
  } catch {
    return "an exception that cannot be printed";
  }
}

module.exports = { describe, failure, maxResultBytes, noBinary, noResult, notSpawned, printedResult, tooLarge };
