import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import spawnHooks from "process-on-spawn";

// tap puts its loaders into every child process, and those under test must start as they do for users.
spawnHooks.removeAllListeners();
delete process.env.NODE_OPTIONS;

// Node parses these at every start, and the tests start thousands of processes that need none.
delete process.env.NODE_EXTRA_CA_CERTS;

// Batch clusters would listen on every interface.
process.env.TSWORKER_HOST = "127.0.0.1";

// Every cluster lists itself there, and `tsworker cleanup` acts on all that are listed.
const stateFolder = (process.env.XDG_STATE_HOME = mkdtempSync(join(tmpdir(), "tsw-state-")));
process.on("exit", () => rmSync(stateFolder, { recursive: true, force: true, maxRetries: 5 }));

export const ROOT = join(import.meta.dirname, "../..");

export function tempFolder(t) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "tsw-test-")));
  t.teardown(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Waits until `check` gives something truthy, and returns that. */
export async function until(what, check, timeoutMs = 30_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await delay(20)) {
    const found = await check();
    if (found) return found;
  }
  throw new Error(`Gave up after ${timeoutMs} ms of waiting until ${what}.`);
}

/** What a future or promise rejects with. */
export function failureOf(thenable) {
  return Promise.resolve(thenable).then(
    (value) => Promise.reject(new Error(`Expected a failure, and got ${String(value)}.`)),
    (error) => error,
  );
}

export const range = (count) => Array.from({ length: count }, (_, index) => index);
