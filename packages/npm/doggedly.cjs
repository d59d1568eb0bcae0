#!/usr/bin/env node
// Runs the binary for this machine with the same arguments, and ends as that does.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { binary } = require("./index.cjs");

const child = spawn(binary, process.argv.slice(2), { stdio: "inherit" });

process.on("SIGHUP", () => child.kill("SIGHUP"));
process.on("SIGTERM", () => child.kill("SIGTERM"));
process.on("SIGINT", () => {
  // A terminal sends its Ctrl-C to the child too, and a second signal would cut the shutdown short.
  if (!process.stderr.isTTY) {
    child.kill("SIGINT");
  }
});

child.on("error", (error) => {
  console.error(`doggedly: ${binary} can't be started: ${error.message}`);
  process.exit(1);
});
child.on("exit", (code, signal) => {
  process.exit(signal === null ? code : 128 + constants.signals[signal]);
});
