"use strict";

const fs = require("node:fs");
const path = require("node:path");

const packaged = path.join(__dirname, "..", "bin", `${process.platform}-${process.arch}`);

/**
 * Finds confine. A CONFINE_BIN that is wrong is not passed over for another copy.
 * @returns {string | undefined}
 */
function findBinary() {
  if (process.env.CONFINE_BIN) {
    return path.resolve(process.env.CONFINE_BIN);
  }
  // A relative entry could name a file that an untrusted command left in the working folder.
  const onPath = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  return [packaged, ...onPath].map((folder) => path.join(folder, "confine")).find(isProgram);
}

/**
 * @param {string} file
 * @returns {boolean}
 */
function isProgram(file) {
  try {
    if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) {
      return false;
    }
    fs.accessSync(file, fs.constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

module.exports = { findBinary };
