import { statSync } from "node:fs";
import { mkdir, open, type FileHandle } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { Readable } from "node:stream";
import { formatSize, invalidOption, killTrees, signalGroup, TsworkerError } from "@tsworker/protocol";
import { taskContext } from "../current-task.ts";

/** Time for a cancelled program to tidy up. It is less than its thread gets. */
const KILL_AFTER_MS = 400;

/** Time to read what a program wrote, if something that it started still holds the pipe. */
const PIPE_GRACE_MS = 200;

const STDERR_IN_MESSAGE = 2000;

/** What a program printed, and how it exited. */
export interface ExecResult {
  stdout: string;
  stderr: string;
  exitCode: number;
}

export interface ExecSettings {
  cwd: string;
  env?: Record<string, string | undefined>;
  input?: string | Uint8Array;
  stdout?: string;
  stderr?: string;
  maxOutput: number;
  reject?: boolean;
}

/** Runs on a worker. The program gets a process group of its own, and nothing in it outlives the task. */
export async function runProgram(file: string, args: unknown[], settings: ExecSettings): Promise<ExecResult> {
  const context = taskContext.getStore()!;
  const { cwd, env, input, maxOutput } = settings;
  const words = args.map(toWord);
  // A missing folder and a missing program would give the same ENOENT.
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory())
    throw invalidOption("cwd", cwd, "the worker has no such folder");
  const { execa } = await import("execa");
  const files = await openOutputs(settings);
  try {
    context.signal.throwIfAborted();
    const [stdout, stderr] = [settings.stdout, settings.stderr].map((path) =>
      path === undefined ? "pipe" : files.get(resolve(cwd, path))!.fd,
    );
    const stdin = input === undefined ? ({ stdin: "ignore" } as const) : { input };
    const child = execa(file, words, {
      cwd,
      env,
      ...stdin,
      stdout: stdout as "pipe",
      stderr: stderr as "pipe",
      detached: true,
      buffer: false,
      reject: false,
    });
    const killAll = (): void => {
      killTrees(child.pid === undefined ? [] : [child.pid]);
      // A daemon that has left the session would hold these open for ever.
      for (const stream of [child.stdout, child.stderr]) stream?.destroy();
    };
    const unguard = child.pid === undefined ? undefined : context.guardProcessGroup(child.pid);
    const captured = [child.stdout, child.stderr].map((stream) => capture(stream, maxOutput, killAll));
    let timer: NodeJS.Timeout | undefined;
    const onAbort = (): void => {
      signalGroup(child.pid, "SIGTERM");
      timer = setTimeout(killAll, KILL_AFTER_MS);
    };
    context.signal.addEventListener("abort", onAbort);
    child.nodeChildProcess.once("exit", () => {
      clearTimeout(timer);
      // After one more look at the pipes, in case this thread was held up meanwhile.
      timer = setTimeout(() => setImmediate(killAll), PIPE_GRACE_MS);
    });
    const ended = await child;
    clearTimeout(timer);
    context.signal.removeEventListener("abort", onAbort);
    // Listing every process costs more than a short program does, so a clean end gets only the group.
    if (ended.failed) killAll();
    else signalGroup(child.pid, "SIGKILL");
    unguard?.();

    const [out, err] = captured.map((read) => read());
    if (out === undefined || err === undefined) {
      const stream = out === undefined ? "stdout" : "stderr";
      const message = `${ended.escapedCommand} wrote more than ${formatSize(maxOutput)} to ${stream}. Send it to a file with the ${stream} option, or raise maxOutput.`;
      throw new TsworkerError("LIMIT_EXCEEDED", message);
    }
    const result = { stdout: out, stderr: err, exitCode: ended.exitCode! };
    if (ended.exitCode === 0 || (settings.reject === false && ended.exitCode !== undefined)) return result;
    const message = [ended.shortMessage, err.slice(-STDERR_IN_MESSAGE).trimEnd()].filter(Boolean).join("\n");
    throw Object.assign(
      new Error(message),
      result,
      ended.signal && { signal: ended.signal },
      ended.code && { code: ended.code },
    );
  } finally {
    await Promise.all(Array.from(files.values(), (handle) => handle.close()));
  }
}

function toWord(arg: unknown, index: number): string {
  if (typeof arg === "string" || typeof arg === "number" || typeof arg === "bigint") return String(arg);
  throw invalidOption(`args[${index}]`, arg, "give a string or a number");
}

/** By path, so that both streams can go to one file. */
async function openOutputs({ cwd, stdout, stderr }: ExecSettings): Promise<Map<string, FileHandle>> {
  const files = new Map<string, FileHandle>();
  for (const path of new Set([stdout, stderr].flatMap((name) => (name === undefined ? [] : resolve(cwd, name))))) {
    await mkdir(dirname(path), { recursive: true });
    files.set(path, await open(path, "w"));
  }
  return files;
}

/** The reader gives undefined if the stream passed the limit. */
function capture(stream: Readable | null, maxBytes: number, onOverflow: () => void): () => string | undefined {
  const chunks: Buffer[] = [];
  let bytes = 0;
  stream?.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= maxBytes) chunks.push(chunk);
    else onOverflow();
  });
  return () => (bytes <= maxBytes ? Buffer.concat(chunks).toString() : undefined);
}
