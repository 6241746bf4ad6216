"use strict";

const { describe } = require("./result.js");

/** @import { Readable } from "node:stream" */
/** @import { Result, RunEvent } from "../index.js" */

/** Only "finished", which holds the output, is ever longer. */
const maxLine = 1 << 20;

/** Gives a run's events to the caller's function, and keeps that function's faults from the run. */
class Listener {
  /** @type {(event: RunEvent) => unknown} */
  #onEvent;
  /** @type {string | undefined} */
  #fault;
  #began = performance.now();

  /** @param {(event: RunEvent) => unknown} onEvent */
  constructor(onEvent) {
    this.#onEvent = onEvent;
  }

  /**
   * @param {Readable} stream
   * @returns {void}
   */
  follow(stream) {
    let partial = "";
    stream.setEncoding("utf8").on("data", (/** @type {string} */ text) => {
      if (partial.length <= maxLine) {
        const lines = (partial + text).split("\n");
        partial = lines.pop() ?? "";
        lines.forEach((line) => this.#forward(line));
      }
    });
  }

  /**
   * Sends "finished" from here, so that it comes even if confine never started, and holds the call's own result.
   * @param {Result} result
   * @returns {Result}
   */
  finish(result) {
    const timeMs = Math.ceil(performance.now() - this.#began);
    this.#send({ version: 1, type: "finished", timeMs, result: structuredClone(result) });
    return this.#fault === undefined ? result : { ...result, warnings: [...result.warnings, `onEvent failed: ${this.#fault}`] };
  }

  /**
   * @param {string} line
   * @returns {void}
   */
  #forward(line) {
    try {
      /** @type {RunEvent} */
      const event = JSON.parse(line);
      if (typeof event.type === "string" && event.type !== "finished") {
        this.#send(event);
      }
    } catch {
      // A line that is no event changes nothing: the result has every denial.
    }
  }

  /**
   * @param {RunEvent} event
   * @returns {Promise<void>} It never rejects.
   */
  async #send(event) {
    try {
      await this.#onEvent.call(undefined, event);
    } catch (thrown) {
      this.#fault ??= describe(thrown);
    }
  }
}

module.exports = { Listener };
