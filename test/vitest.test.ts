import assert from "node:assert/strict";
import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { project, start } from "./support/processes.ts";
import { ROOT } from "./support/setup.ts";

const VITEST_DIRECTORY = join(ROOT, "node_modules/vitest");

const FILES = {
  "package.json": `{ "type": "module" }`,
  // Node finds neither of these exports by itself, and Vitest finds both.
  "node_modules/legacy-package/package.json": `{ "name": "legacy-package", "version": "1.0.0" }`,
  "node_modules/legacy-package/index.js": `
    Object.assign(exports, { __esModule: true, default: { name: "legacy" }, double: (value) => value * 2 });`,
  "node_modules/modern-package/package.json": `{ "name": "modern-package", "version": "1.0.0", "type": "module", "main": "index.js" }`,
  "node_modules/modern-package/index.js": `
    export const settings = { factor: 3 };
    export const triple = (value) => value * settings.factor;`,
};

t.test("the tests in fixtures/vitest pass under Vitest without a configuration file", async (t) => {
  const directory = project(t, FILES);
  cpSync(join(ROOT, "test/fixtures/vitest"), directory, { recursive: true });
  symlinkSync(VITEST_DIRECTORY, join(directory, "node_modules/vitest"));
  // The longer timeout is for a busy machine, and changes nothing about how modules load.
  const args = [join(VITEST_DIRECTORY, "vitest.mjs"), "run", "--testTimeout=60000"];
  const { code, stdout, stderr } = await start(t, process.execPath, args, { cwd: directory, env: { NO_COLOR: "1" } })
    .ended;
  assert.equal(code, 0, stdout + stderr);
  assert.match(stdout, /Test Files {2}2 passed/);
});
