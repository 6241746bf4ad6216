// A note keeper with deliberate flaws. Do not use it.
const fs = require("fs");
const path = require("path");

function parseTags(text) {
  try {
    return eval("(" + text + ")");
  } catch {
    return [];
  }
}

function save(name, text) {
  fs.mkdirSync("saved", { recursive: true });
  fs.writeFileSync(path.join("saved", name), text);
}

module.exports = { parseTags, save };
