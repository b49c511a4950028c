import { spawn } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT, tempFolder, until } from "./setup.ts";

export const COMMAND = join(ROOT, "dist/command.cjs");

/** Starts a process in a group of its own, as a shell does, and kills that group when the test ends. */
export function start(t, program, args, options = {}) {
  const child = spawn(program, args, { detached: true, ...options, env: { ...process.env, ...options.env } });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) child[stream].on("data", (chunk) => (output[stream] += chunk));
  let running = true;
  const ended = new Promise((resolve) => {
    child.once("close", (code, signal) => {
      running = false;
      resolve({ code, signal, ...output });
    });
  });
  const signalGroup = (signal) => process.kill(-child.pid, signal);
  t.teardown(async () => {
    if (running && child.exitCode === null && child.signalCode === null) signalGroup("SIGKILL");
    await ended;
  });
  const printed = (pattern, stream = "stdout") =>
    until(`it prints ${pattern}`, () => {
      const match = pattern.exec(output[stream]);
      if (!match && !running)
        throw new Error(`It ended without printing ${pattern}:\n${output.stdout}${output.stderr}`);
      return match;
    });
  return { child, output, ended, printed, signalGroup };
}

export const tsworker = (t, args, options) => start(t, process.execPath, [COMMAND, ...args], options);

export function writeFiles(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o755 });
  }
  return folder;
}

/** A folder with these files, in which "tsworker" is this checkout. */
export function project(t, files) {
  const folder = writeFiles(tempFolder(t), files);
  mkdirSync(join(folder, "node_modules"), { recursive: true });
  symlinkSync(ROOT, join(folder, "node_modules/tsworker"));
  return folder;
}

/** Runs `source` as a user's script, with the package's exports in scope. */
export function script(t, source, { files = {}, prefix = [], ...options } = {}) {
  const main = `import { connect, currentTask, LocalCluster, SlurmCluster } from "tsworker";\n${source}`;
  const folder = project(t, { "main.mjs": main, ...files });
  const [program, ...args] = [...prefix, process.execPath, "main.mjs"];
  return { folder, ...start(t, program, args, { cwd: folder, ...options }) };
}

/** A zombie counts as gone: an orphan may wait for ever to be reaped in a container. */
export function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export function descendantsOf(pid) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g) ?? [];
  return children.flatMap((child) => [Number(child), ...descendantsOf(child)]);
}

export function linesOf(file) {
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
}

/** The coordinator's log of a batch cluster that a script in `folder` started with the default run directory. */
export function logOf(folder) {
  const runs = join(folder, ".tsworker");
  return readFileSync(
    join(
      runs,
      readdirSync(runs).find((name) => name !== ".gitignore"),
      "coordinator.log",
    ),
    "utf8",
  );
}

/** On a busy machine a job may take long enough to start for the script to say so. */
export const withoutWaitNotices = (stderr) => stderr.replace(/^tsworker: .*[sS]till waiting.*\n?/gm, "");
