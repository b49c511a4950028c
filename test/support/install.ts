import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { simulate } from "../../examples/model.ts";
import { ROOT, tempFolder } from "./setup.ts";

/** What the opening example prints. */
export const ANSWER = String(Math.max(...[1, 2, 3].map((seed) => simulate(seed, 1000))));

/** The test run's own npm settings would make a nested npm act on this checkout. */
const env = Object.fromEntries(
  Object.keys(process.env).flatMap((name) =>
    /^npm_(config_local|package|lifecycle)/.test(name) ? [[name, undefined]] : [],
  ),
);

export const run = (cwd, program, ...args) => execa(program, args, { cwd, env });

/** A git repository with the working tree as its one commit. Building there leaves the dist/ of other tests alone. */
export async function snapshot(t) {
  const folder = tempFolder(t);
  const { stdout } = await run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of stdout.split("\0"))
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(folder, file));
  await run(folder, "git", "init", "--quiet");
  await run(folder, "git", "add", "--all");
  await run(
    folder,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--quiet",
    "--message=Snapshot",
  );
  return folder;
}

export async function packTarball(t) {
  const folder = await snapshot(t);
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  return join(folder, (await run(folder, "npm", "pack", "--silent")).stdout.split("\n").at(-1));
}

/** An empty project outside the checkout, with the package installed from `source`. */
export async function install(t, source) {
  const folder = tempFolder(t);
  writeFileSync(join(folder, "package.json"), "{}");
  await run(folder, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", source, "tsx@4");
  return folder;
}

/** A folder inside a project, with a copy of the examples, in which files are modules of the given type. */
export function addExamples(project, type) {
  const folder = join(project, `examples-${type}`);
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), JSON.stringify({ type }));
  cpSync(join(ROOT, "examples"), folder, { recursive: true });
  return folder;
}

/** The example and the command run, and the package holds only what it needs. */
export async function checkInstalled(project) {
  const tsx = join(project, "node_modules/.bin/tsx");
  assert.equal((await run(addExamples(project, "module"), tsx, "local.ts")).stdout, ANSWER);
  assert.equal((await run(addExamples(project, "commonjs"), tsx, "commonjs.cjs")).stdout, ANSWER);
  assert.match((await run(project, "node_modules/.bin/tsworker", "--help")).stdout, /Usage: tsworker/);
  const files = readdirSync(join(project, "node_modules/tsworker"));
  assert.deepEqual(
    files.filter((name) => !/^(LICENSE|README.md|node_modules)$/.test(name)),
    ["dist", "package.json"],
  );
}
