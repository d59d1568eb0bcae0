"use strict";

/** @returns {string} */
function findBinary() {
  const platformPackage = `doggedly-server-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${platformPackage}/doggedly`);
  } catch (cause) {
    throw new Error(
      `the package ${platformPackage}, which has the binary, is not installed. ` +
        "Install with optional dependencies; if there is no package for this platform, build Doggedly with cargo",
      { cause },
    );
  }
}

exports.binary = findBinary();
