"use strict";

// Turns a call into the JSON of "confine run --request". confine judges the keys and their values. This file
// refuses only what JSON would drop or change on the way, such as NaN, a function or a Map. It throws to refuse.

const { fstatSync } = require("node:fs");
const { isUint8Array } = require("node:util").types;

/** @typedef {string | number | boolean} Scalar */
/** @typedef {Scalar | Scalar[] | Record<string, Scalar>} Value */
/** @typedef {[key: string, value: Value]} Member */
/** @typedef {[name: string, value: unknown]} Entry */
/** @typedef {{ json: string, passFds: number[] }} Request */

/** The keys of a request that are not options. */
const reserved = ["args", "json", "stdinBase64", "version"];
/** The options that can be null. For any other, null may be a restriction that went missing. */
const nullable = ["env", "force", "limits", "stdin"];
const maxFd = 1000;

/** @type {Map<string, { key: string, unit: string }>} */
const limits = new Map([
  ["maxProcs", { key: "max-procs", unit: "" }],
  ["maxFileSizeKb", { key: "max-file-size", unit: "KiB" }],
  ["maxAddressSpaceKb", { key: "max-address-space", unit: "KiB" }],
]);

/**
 * @param {unknown} argv
 * @param {Entry[]} options
 * @returns {Request}
 */
function encodeRequest(argv, options) {
  /** @type {Map<string, Value>} */
  const request = new Map([["args", argsOf(argv)]]);
  for (const [name, value] of options) {
    for (const [key, encoded] of membersOf(name, value)) {
      if (request.has(key)) {
        throw new Error(`${name}: another option has already set ${key}`);
      }
      request.set(key, encoded);
    }
  }
  if (!request.get("root")) {
    throw new Error("root is required: name the one folder that the command may write to");
  }
  const passFds = [request.get("pass-fd") ?? []].flat().map(descriptorOf);
  return { json: JSON.stringify(Object.fromEntries(request)), passFds };
}

/**
 * Reads each property once, and leaves out those that are undefined.
 * @param {string} name
 * @param {unknown} object
 * @returns {Entry[]}
 */
function entriesOf(name, object) {
  if (!isPlain(object)) {
    throw new Error(`${name}: want a plain object`);
  }
  return Object.entries(object).filter(([, value]) => value !== undefined);
}

/**
 * What an object inherits would be ignored. The prototype is not compared, as each vm context has its own.
 * @param {unknown} value
 * @returns {value is object}
 */
function isPlain(value) {
  if (typeof value !== "object" || value === null) {
    return false;
  }
  /** @type {object | null} */
  const parent = Object.getPrototypeOf(value);
  return parent === null || (Object.getPrototypeOf(parent) === null && Object.keys(parent).length === 0);
}

/**
 * @param {unknown} argv
 * @returns {string[]}
 */
function argsOf(argv) {
  if (!Array.isArray(argv) || argv.length === 0) {
    throw new Error("argv: want a list of a program and its arguments");
  }
  return Array.from(argv, (/** @type {unknown} */ arg, index) => {
    if (typeof arg !== "string") {
      throw new Error(`argv[${index}]: want a string`);
    }
    return arg;
  });
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {Member[]}
 */
function membersOf(name, value) {
  if (value === null && nullable.includes(name)) {
    return [];
  }
  switch (name) {
    case "timeoutMs":
      return [["timeout", limitOf(name, value, "ms")]];
    case "limits":
      return entriesOf(name, value).map(namedLimit);
    case "force":
      return [["backend", scalarOf(name, value)]];
    case "stdin":
      return [stdinOf(value)];
    case "env":
      return [["env", Array.isArray(value) ? valueOf(name, value) : variablesOf(value)]];
    case "signal":
    case "onEvent":
      throw new Error(`${name}: only runConfinedAsync takes it`);
  }
  if (reserved.includes(name) || !/^[a-z][A-Za-z]*$/.test(name)) {
    throw new Error(`unknown option ${JSON.stringify(name)}`);
  }
  const key = name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  const isLimit = key === "timeout" || key.startsWith("max-");
  return [[key, isLimit && typeof value !== "string" ? limitOf(name, value, "") : valueOf(name, value)]];
}

/**
 * @param {Entry} entry
 * @returns {Member}
 */
function namedLimit([name, value]) {
  const limit = limits.get(name);
  if (limit === undefined) {
    throw new Error(`limits: unknown limit ${JSON.stringify(name)} (there are ${[...limits.keys()].join(", ")})`);
  }
  return [limit.key, limitOf(`limits.${name}`, value, limit.unit)];
}

/**
 * @param {string} name
 * @param {unknown} value
 * @param {string} unit
 * @returns {string}
 */
function limitOf(name, value, unit) {
  if (typeof value !== "number" || !(value > 0)) {
    throw new Error(`${name}: want a positive number, or Infinity for no limit`);
  }
  return value === Infinity ? "none" : `${value}${unit}`;
}

/**
 * @param {unknown} value
 * @returns {Member}
 */
function stdinOf(value) {
  if (typeof value === "string") {
    return ["stdin", value];
  }
  if (isUint8Array(value)) {
    return ["stdinBase64", Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64")];
  }
  throw new Error("stdin: want a string, a Buffer or a Uint8Array");
}

/**
 * @param {unknown} env
 * @returns {Record<string, Scalar>}
 */
function variablesOf(env) {
  const entries = entriesOf("env", env === process.env ? { ...process.env } : env);
  return Object.fromEntries(entries.map(([name, value]) => [name, scalarOf(`env.${name}`, value)]));
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {Scalar | Scalar[]}
 */
function valueOf(name, value) {
  return Array.isArray(value) ? Array.from(value, (item) => scalarOf(name, item)) : scalarOf(name, value);
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {Scalar}
 */
function scalarOf(name, value) {
  if (typeof value === "string" || typeof value === "boolean" || (typeof value === "number" && Number.isFinite(value))) {
    return value;
  }
  throw new Error(`${name}: want a string, a finite number or a boolean`);
}

/**
 * @param {unknown} fd
 * @returns {number}
 */
function descriptorOf(fd) {
  if (typeof fd !== "number" || !Number.isInteger(fd) || fd < 3 || fd > maxFd) {
    throw new Error(`passFd: want a whole number from 3 to ${maxFd}`);
  }
  try {
    fstatSync(fd);
  } catch {
    // Its number could go to the pipe that carries the result.
    throw new Error(`passFd: descriptor ${fd} is not open`);
  }
  return fd;
}

module.exports = { encodeRequest, entriesOf };
