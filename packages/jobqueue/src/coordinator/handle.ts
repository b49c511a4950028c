import { fork, spawnSync, type ChildProcess } from "node:child_process";
import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { devNull } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { detectAllocation, messageOf, TsworkerError } from "@tsworker/protocol";
import type { ClusterSpec } from "../spec.ts";
import type { FromCoordinator, Order, Requests } from "./messages.ts";

const COORDINATOR_ENTRY = join(import.meta.dirname, "coordinator.cjs");

/** A coordinator that is alive but frozen must not keep a script from hearing that its connection is lost. */
const PROBE_MS = 1000;

/** `jobScript()` holds up the script, so each command that it runs gets only this long. */
const INSPECT_MS = 5000;

/** The most that `close` waits for the cleaning up after a coordinator that died. */
const END_WAIT_MS = 60_000;

/** The script's side of a coordinator. It keeps the script alive only while a request is unanswered. */
export class CoordinatorHandle {
  private readonly child: ChildProcess;
  private readonly requests = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  /** Resolves once the process is gone, and so are its jobs if it had no chance to cancel them. */
  private readonly ended: Promise<void>;
  private death: TsworkerError | undefined;
  private nextId = 0;

  constructor(spec: ClusterSpec) {
    prepareRunDirectory(spec);
    this.child = launch({ type: "start", spec });
    this.child.on("message", (message: FromCoordinator) => this.receive(message));
    if (spec.adapter && detectAllocation().jobId) process.once("exit", () => waitForClose(this.child));
    this.ended = crashOf(this.child).then(async (crash) => {
      const message = `The cluster's coordinator has ended${crash ? ` (${crash})` : ""}. Its log is ${logFileOf(spec)}.`;
      this.death = new TsworkerError("CONNECTION_LOST", message);
      // Another process cancels the jobs by their tag, since this one may be about to die of the news.
      const sweeper = crash && launch({ type: "sweep", spec });
      for (const request of this.requests.values()) request.reject(this.death);
      if (!sweeper) return;
      keepAlive(sweeper, false);
      await crashOf(sweeper);
    });
  }

  request<Name extends keyof Requests>(
    type: Name,
    argument: Requests[Name]["takes"],
  ): Promise<Requests[Name]["gives"]> {
    return new Promise((resolve, reject) => {
      if (this.death) return reject(this.death);
      const id = this.nextId++;
      this.requests.set(id, { resolve, reject });
      this.child.send({ type, id, argument }, ignoreFailure);
      keepAlive(this.child, true);
    });
  }

  /** Resolves once the coordinator has answered, or its death has been dealt with. */
  async probe(): Promise<void> {
    await Promise.race([
      this.request("status", undefined).catch(() => undefined),
      delay(PROBE_MS, null, { ref: false }),
    ]);
  }

  async close(): Promise<void> {
    const outcome = await this.request("close", undefined).catch((thrown: Error) => thrown);
    if (this.child.connected) this.child.disconnect();
    // The coordinator goes on trying, and the script need not wait for that.
    if (outcome instanceof Error && outcome !== this.death) throw outcome;
    if (outcome === false) return;
    // The timer is also what keeps the script alive meanwhile.
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, END_WAIT_MS);
      void this.ended.then(() => resolve(clearTimeout(timer)));
    });
  }

  private receive(message: FromCoordinator): void {
    if (message.type === "warning") return warn(message.text);
    const request = this.requests.get(message.id);
    this.requests.delete(message.id);
    keepAlive(this.child, this.requests.size > 0);
    if (message.type === "answer") request?.resolve(message.value);
    else request?.reject(new TsworkerError(message.fault.code, message.fault.message));
  }
}

/** The text to submit, once the site has been asked what the adapter needs to know. Undefined if it cannot be. */
export function inspectedJobScript(spec: ClusterSpec): string | undefined {
  const input = JSON.stringify({ ...spec, options: { ...spec.options, commandTimeout: INSPECT_MS } });
  const { status, stdout } = spawnSync(process.execPath, [COORDINATOR_ENTRY], { input, encoding: "utf8" });
  return status === 0 ? stdout : undefined;
}

/** For a script that is itself a batch job. The batch system kills all that such a script leaves running. */
function waitForClose({ pid, exitCode, signalCode }: ChildProcess): void {
  if (pid === undefined || exitCode !== null || signalCode !== null) return;
  process.kill(pid, "SIGTERM");
  const hasEnded = (): boolean => readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");
  const nap = new Int32Array(new SharedArrayBuffer(4));
  for (const untilMs = Date.now() + END_WAIT_MS; !hasEnded() && Date.now() < untilMs;) Atomics.wait(nap, 0, 0, 20);
}

export function warn(text: string): void {
  process.stderr.write(`tsworker: ${text}\n`);
}

function keepAlive(child: ChildProcess, keep: boolean): void {
  for (const handle of [child, child.channel]) handle?.[keep ? "ref" : "unref"]();
}

/** A smaller young heap promotes what is only passing through, and a larger one takes much of a login node's memory. */
const NODE_FLAGS = ["--min-semi-space-size=16", "--max-semi-space-size=16"];

/** In a session of its own, or Ctrl-C would kill it before it could clean up. */
function launch(order: Order): ChildProcess {
  // Jobs must be cancelled even if the run directory is gone.
  const log = openSync(existsSync(order.spec.runDirectory) ? logFileOf(order.spec) : devNull, "a", 0o600);
  const child = fork(COORDINATOR_ENTRY, { execArgv: NODE_FLAGS, detached: true, stdio: ["ignore", log, log, "ipc"] });
  closeSync(log);
  child.send(order, ignoreFailure);
  return child;
}

/** Resolves when the process has ended: with how, unless that was in good order. */
function crashOf(child: ChildProcess): Promise<string | undefined> {
  return new Promise((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.once("exit", (code, signal) => resolve(code === 0 ? undefined : (signal ?? `exit code ${code}`)));
  });
}

/** A message that cannot be sent shows as the process's exit. */
function ignoreFailure(): void {}

function logFileOf({ runDirectory }: ClusterSpec): string {
  return join(runDirectory, "coordinator.log");
}

function prepareRunDirectory({ runDirectory, adapter, options }: ClusterSpec): void {
  try {
    mkdirSync(runDirectory, { recursive: true, mode: 0o700 });
    // The default folder is inside the user's project, and holds a secret.
    if (adapter && options.runDirectory === undefined) writeFileSync(join(dirname(runDirectory), ".gitignore"), "*\n");
    accessSync(runDirectory, constants.W_OK);
  } catch (cause) {
    const message = `Cannot use the run directory: ${messageOf(cause)}. Set runDirectory to a folder that you can write.`;
    throw new TsworkerError("INVALID_OPTION", message, { cause });
  }
}
