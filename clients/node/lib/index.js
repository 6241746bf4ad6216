"use strict";

const { detectBackend, resetCapabilityCache, sandboxAvailable } = require("./backend.js");
const { runConfined } = require("./run.js");
const { runConfinedAsync } = require("./run-async.js");

// Node finds the names for ES modules in this literal, so both kinds of module share one cache.
module.exports = { detectBackend, resetCapabilityCache, runConfined, runConfinedAsync, sandboxAvailable };
