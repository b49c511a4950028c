// This comes before any import, since in a bundle the first of them would fail with a message that explains nothing.
const isBundled =
  typeof __dirname === "undefined" || !process.getBuiltinModule("node:fs").existsSync(`${__dirname}/coordinator.cjs`);

if (isBundled) {
  const message =
    'Keep the package "tsworker" external when you bundle. It starts processes from files in its own folder.';
  throw Object.assign(new Error(message), { code: "INVALID_OPTION" });
}
