"use strict";

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { findBinary } = require("./binary.js");
const { commandFor } = require("./command.js");
const { Listener } = require("./events.js");
const { encodeRequest, entriesOf } = require("./request.js");
const { describe, failure, maxResultBytes, noBinary, noResult, notSpawned, printedResult, tooLarge } = require("./result.js");

/** @import { ChildProcess } from "node:child_process" */
/** @import { Readable } from "node:stream" */
/** @import { AsyncOptions, Result, RunEvent } from "../index.js" */
/** @import { Request } from "./request.js" */
/** @typedef {InstanceType<typeof Listener>} Events */

/** How long confine has to report a cancellation before it is killed. */
const graceMs = 2000;

/**
 * @param {readonly string[]} argv
 * @param {AsyncOptions} options
 * @returns {Promise<Result>}
 */
async function runConfinedAsync(argv, options) {
  /** @type {Events | undefined} */
  let listener;
  /** @type {Result} */
  let result;
  try {
    const { signal, onEvent, ...policy } = Object.fromEntries(entriesOf("options", options ?? {}));
    listener = listenerOf(onEvent, policy.events);
    result = await send(encodeRequest(argv, Object.entries(policy)), signalOf(signal), listener).catch((thrown) =>
      failure("internal", `run confine: ${describe(thrown)}`, { started: true }),
    );
  } catch (thrown) {
    result = failure("invalid", describe(thrown));
  }
  return listener?.finish(result) ?? result;
}

/**
 * @param {unknown} onEvent
 * @param {unknown} eventsFile
 * @returns {Events | undefined}
 */
function listenerOf(onEvent, eventsFile) {
  if (onEvent === undefined || onEvent === null) {
    return undefined;
  }
  if (typeof onEvent !== "function") {
    throw new Error("onEvent: want a function");
  }
  if (eventsFile !== undefined) {
    throw new Error("give onEvent or events, not both");
  }
  return new Listener(/** @type {(event: RunEvent) => unknown} */ (onEvent));
}

/**
 * @param {unknown} signal
 * @returns {AbortSignal | undefined}
 */
function signalOf(signal) {
  if (signal === undefined || signal === null || signal instanceof AbortSignal) {
    return signal ?? undefined;
  }
  throw new Error("signal: want an AbortSignal");
}

/**
 * @param {Request} request
 * @param {AbortSignal | undefined} signal
 * @param {Events | undefined} listener
 * @returns {Promise<Result>}
 */
async function send(request, signal, listener) {
  if (signal?.aborted) {
    return failure("canceled", "the run was canceled before it began");
  }
  const binary = findBinary();
  if (binary === undefined) {
    return noBinary();
  }
  const { args, stdio } = commandFor(request.passFds);
  const eventsFd = stdio.length;
  if (listener) {
    args.push("--events", `/dev/fd/${eventsFd}`);
    stdio.push("pipe");
  }
  let child;
  try {
    child = spawn(binary, args, { stdio });
    await once(child, "spawn");
  } catch (error) {
    return notSpawned(/** @type {NodeJS.ErrnoException} */ (error));
  }
  listener?.follow(/** @type {Readable} */ (child.stdio[eventsFd]));
  return converse(child, request, signal);
}

/**
 * Sends the request to a confine that has started, and waits for its end.
 * @param {ChildProcess} child
 * @param {Request} request
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<Result>}
 */
async function converse(child, request, signal) {
  // A broken stream shows as a missing result. EPIPE is usual for a request that is refused before its end.
  child.stdio.forEach((stream) => stream?.on("error", () => {}));
  const stdout = collect(child.stdout);
  const stderr = collect(child.stderr);
  const cancel = () => stop(child);
  try {
    signal?.addEventListener("abort", cancel);
    if (signal?.aborted) {
      return failure("canceled", "the run was canceled before it began");
    }
    child.stdin?.end(request.json);
    await once(child, "close");
  } finally {
    child.kill("SIGKILL"); // It does nothing once confine has ended.
    signal?.removeEventListener("abort", cancel);
  }
  if (stdout.size + stderr.size > maxResultBytes) {
    return tooLarge();
  }
  const exit = { stdout: Buffer.concat(stdout.chunks), stderr: Buffer.concat(stderr.chunks), status: child.exitCode, signal: child.signalCode };
  return printedResult(exit) ?? (signal?.aborted ? failure("canceled", "the run was canceled", { started: true }) : noResult(exit));
}

/**
 * On SIGTERM confine kills the tree and prints a result. On Linux the tree also dies with confine.
 * @param {ChildProcess} child
 * @returns {void}
 */
function stop(child) {
  child.kill("SIGTERM");
  const timer = setTimeout(() => {
    child.kill("SIGKILL");
    child.stdio.forEach((stream) => stream?.destroy());
  }, graceMs);
  child.once("close", () => clearTimeout(timer));
}

/**
 * Gathers a stream, and closes it once it is too long to be of use.
 * @param {Readable | null} stream
 * @returns {{ chunks: Buffer[], size: number }}
 */
function collect(stream) {
  const gathered = { chunks: /** @type {Buffer[]} */ ([]), size: 0 };
  stream?.on("data", (/** @type {Buffer} */ chunk) => {
    gathered.chunks.push(chunk);
    gathered.size += chunk.length;
    if (gathered.size > maxResultBytes) {
      stream.destroy();
    }
  });
  return gathered;
}

module.exports = { runConfinedAsync };
