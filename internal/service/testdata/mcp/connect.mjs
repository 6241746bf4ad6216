// Starts "confined mcp" under the official client, which checks each structured result
// against the tool's output schema. A script's arguments are CONFINED ROOT BACKEND.
import assert from "node:assert/strict";
import { existsSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** @typedef {import("@modelcontextprotocol/client").CallToolResult} Answer */
/** @typedef {import("@modelcontextprotocol/client").RequestOptions} Options */
/** @typedef {(script: string, more?: object, options?: Options) => Promise<Answer>} Shell */

export const [command, root, backend] = process.argv.slice(2);

/** @param {string[]} flags */
export async function connect(flags) {
  const client = new Client({ name: "test", version: "1" });
  const transport = new StdioClientTransport({ command, args: ["mcp", "--backend", backend, ...flags], cwd: root, env: process.env });
  await client.connect(transport);
  await client.listTools(); // The client checks results only against schemas that it has seen.
  /** @type {(name: string, input?: object, options?: Options) => Promise<Answer>} */
  const call = (name, input, options) => client.callTool({ name, arguments: input }, options);
  /** @type {Shell} */
  const sh = (script, more, options) => call("run", { args: ["sh", "-c", script], ...more }, options);
  return { client, transport, call, sh };
}

/** @param {string} what @param {() => unknown} done */
export async function eventually(what, done) {
  for (const deadline = Date.now() + 60_000; !(await done()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `timed out waiting for ${what}`);
  }
}

/** A script that makes a file in the root grow while it lives. @param {string} name */
export const pulse = (name) => `for i in $(seq 4000); do echo >> ${name}; sleep 0.05; done`;

/** @param {string} name */
export async function assertBeats(name) {
  await eventually(`${name} to begin`, () => existsSync(`${root}/${name}`));
  const { size } = statSync(`${root}/${name}`);
  await eventually(`${name} to grow`, () => statSync(`${root}/${name}`).size > size);
}

/** @param {string} name */
export async function assertStops(name) {
  for (let size = -1, tries = 0; size !== statSync(`${root}/${name}`).size; tries++) {
    assert.ok(tries < 10, `${name} still grows`);
    size = statSync(`${root}/${name}`).size;
    await sleep(1000);
  }
}

/** Cancelling a call kills what it started, long before its time-out. @param {Shell} sh */
export async function assertCancels(sh) {
  const abort = new AbortController();
  const cancelled = assert.rejects(sh(`(${pulse("cancelled")}) & wait`, {}, { signal: abort.signal }));
  await assertBeats("cancelled");
  abort.abort();
  await cancelled;
  await assertStops("cancelled");
}
