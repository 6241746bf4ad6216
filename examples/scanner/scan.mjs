// Usage: node scan.mjs FOLDER
//
// Looks for functions that may run their input, and has "confine prove" try each one.
// It exits with 0 if every suspect is cleared, 3 if one is not, and 125 if it could not tell.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { runConfined } from "confine-sandbox";

/** @typedef {{ name: string, arity: number, source: string }} Exported */
/** @typedef {{ id: string, file: string, message: string, poc: { lang: string, code: string } }} Finding */
/**
 * @typedef {object} Rule
 * @property {string} lang
 * @property {string[]} list A command that loads the file named after it, and prints its functions as JSON.
 * @property {RegExp} sink
 * @property {string} message
 * @property {string} payload An argument that creates the file PROVEN if it is run.
 * @property {(file: string, name: string, args: string[]) => string} call
 */

const listJavaScript = `
const functions = Object.entries(require(process.argv[1])).filter(([, value]) => typeof value === "function");
console.log(JSON.stringify(functions.map(([name, f]) => ({ name, arity: f.length, source: String(f) }))));`;

const listPython = `
import inspect, json, runpy, sys
functions = [(n, f) for n, f in runpy.run_path(sys.argv[1]).items() if inspect.isfunction(f)]
print(json.dumps([{"name": n, "arity": f.__code__.co_argcount, "source": inspect.getsource(f)} for n, f in functions]))`;

const quote = JSON.stringify;

/** @type {Record<string, Rule>} */
const rules = {
  ".js": {
    lang: "js",
    list: [process.execPath, "-e", listJavaScript],
    sink: /\beval\(/,
    message: "may evaluate its input",
    payload: "require('fs').writeFileSync('PROVEN', '')",
    call: (file, name, args) => `require(${quote(`./${file}`)})[${quote(name)}](...${quote(args)})`,
  },
  ".py": {
    lang: "python",
    list: ["python3", "-B", "-c", listPython],
    sink: /\b(subprocess\.\w+|os\.system)\(/,
    message: "may pass its input to a shell",
    payload: "x; touch PROVEN",
    call: (file, name, args) => `import runpy\nrunpy.run_path(${quote(file)})[${quote(name)}](*${quote(args)})`,
  },
};

/**
 * Loading a file runs it, so that is done confined, with a throwaway folder as the only writable one.
 * @param {string} file
 * @param {Rule} rule
 * @returns {Exported[]}
 */
function functionsOf(file, rule) {
  const root = fs.mkdtempSync(path.join(os.tmpdir(), "scanner-"));
  const result = runConfined([...rule.list, file], { root, timeoutMs: 20_000, maxMemory: "512M" });
  fs.rmSync(root, { recursive: true });
  if (result.status !== "ok") {
    const why = result.reason?.message ?? result.denials[0]?.target ?? result.stderr;
    throw new Error(`load ${quote(file)}: ${result.status}: ${quote(why)}`);
  }
  return JSON.parse(result.stdout);
}

/**
 * @param {string} target
 * @param {string} file
 * @returns {Finding[]}
 */
function scan(target, file) {
  const rule = rules[path.extname(file)];
  if (rule === undefined) {
    return [];
  }
  const suspects = functionsOf(path.resolve(target, file), rule).filter(({ source }) => rule.sink.test(source));
  return suspects.map(({ name, arity }) => ({
    id: `${file}:${name}`,
    file,
    message: `${name} ${rule.message}`,
    poc: { lang: rule.lang, code: rule.call(file, name, Array(arity).fill(rule.payload)) },
  }));
}

/**
 * @param {string} target
 * @param {Finding[]} findings
 * @returns {number} The exit status.
 */
function gate(target, findings) {
  if (findings.length === 0) {
    console.log("nothing to prove");
    return 0;
  }
  const args = ["prove", "-", "--target", target, "--fail-on", "proven,undecided"];
  const prove = spawnSync(process.env.CONFINE_BIN || "confine", args, { input: quote(findings), stdio: ["pipe", "inherit", "inherit"] });
  if (prove.status === null) {
    throw new Error(`confine prove: ${prove.error?.message ?? prove.signal}`);
  }
  return prove.status;
}

try {
  const [target, ...extra] = process.argv.slice(2);
  if (target === undefined || extra.length > 0) {
    throw new Error("usage: node scan.mjs FOLDER");
  }
  process.exitCode = gate(target, fs.readdirSync(target).flatMap((file) => scan(target, file)));
} catch (error) {
  console.error(`scan: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 125;
}
