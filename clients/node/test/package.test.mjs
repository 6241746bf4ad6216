import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import * as imported from "confine-sandbox";
import { binary, model } from "./support.js";

const declarations = fs.readFileSync(new URL("../index.d.ts", import.meta.url), "utf8");
const matches = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]).sort();
const keysOf = (name) => matches(declarations.split(`export interface ${name} {`)[1].split("\n}")[0], /^ {2}(\w+):/gm);

test("import and require give the same functions, which are those declared", () => {
  const required = createRequire(import.meta.url)("confine-sandbox");
  const names = matches(declarations, /^export function (\w+)/gm);
  assert.deepEqual(Object.keys(required).sort(), names);
  names.forEach((name) => assert.equal(imported[name], required[name]));
});

test("the declared policy has every flag of confine run", () => {
  const flags = matches(execFileSync(binary, ["run", "--help"], { encoding: "utf8" }), /^ {6}--([a-z-]+)/gm);
  const keys = flags.filter((flag) => !["json", "request", "root"].includes(flag));
  assert.deepEqual(keysOf("Policy"), keys.map((key) => key.replace(/-(.)/g, (_, letter) => letter.toUpperCase())).sort());
});

test("the declared result has the binary's keys", () => {
  assert.deepEqual(keysOf("Result"), Object.keys(model).sort());
  assert.deepEqual(keysOf("Usage"), Object.keys(model.usage).sort());
  assert.deepEqual(keysOf("Reason"), Object.keys(model.reason).sort());
});
