"use strict";

const { spawnSync } = require("node:child_process");
const { findBinary } = require("./binary.js");
const { commandFor } = require("./command.js");
const { encodeRequest, entriesOf } = require("./request.js");
const { describe, failure, maxResultBytes, noBinary, noResult, notSpawned, printedResult, tooLarge } = require("./result.js");

/** @import { Options, Result } from "../index.js" */
/** @import { Request } from "./request.js" */

/**
 * @param {readonly string[]} argv
 * @param {Options} options
 * @returns {Result}
 */
function runConfined(argv, options) {
  let request;
  try {
    request = encodeRequest(argv, entriesOf("options", options ?? {}));
  } catch (thrown) {
    return failure("invalid", describe(thrown));
  }
  try {
    return send(request);
  } catch (thrown) {
    return failure("internal", `run confine: ${describe(thrown)}`, { started: true });
  }
}

/**
 * @param {Request} request
 * @returns {Result}
 */
function send(request) {
  const binary = findBinary();
  if (binary === undefined) {
    return noBinary();
  }
  const { args, stdio } = commandFor(request.passFds);
  const exit = spawnSync(binary, args, { input: request.json, stdio, maxBuffer: maxResultBytes, killSignal: "SIGKILL" });
  /** @type {NodeJS.ErrnoException | undefined} */
  const error = exit.error;
  if (error && !exit.pid) {
    return notSpawned(error);
  }
  if (error?.code === "ENOBUFS") {
    return tooLarge();
  }
  // What remains is EPIPE, from a request that confine refused before its end. The result says why.
  return printedResult(exit) ?? noResult(exit);
}

module.exports = { runConfined };
