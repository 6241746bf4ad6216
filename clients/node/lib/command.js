"use strict";

/** @typedef {{ args: string[], stdio: ("pipe" | "ignore" | number)[] }} Command */

/**
 * How to start confine. The request goes to its standard input, so that no value shows in ps.
 * @param {number[]} passFds
 * @returns {Command}
 */
function commandFor(passFds) {
  /** @type {Command["stdio"]} */
  const stdio = ["pipe", "pipe", "pipe"];
  for (let fd = stdio.length; fd <= Math.max(...passFds); fd++) {
    stdio.push(passFds.includes(fd) ? fd : "ignore");
  }
  return { args: ["run", "--request", "-"], stdio };
}

module.exports = { commandFor };
