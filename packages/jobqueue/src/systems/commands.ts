import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { basename } from "node:path";
import { detectAllocation, formatDuration, signalGroup } from "@tsworker/protocol";
import type { Adapter } from "../adapters/adapter.ts";
import { shellQuote } from "../job-script.ts";
import type { ClusterSpec } from "../spec.ts";
import { CommandError, type FailureKind } from "./job-system.ts";

const DEFAULT_COMMAND_TIMEOUT_MS = 60_000;
const OUTPUT_IN_MESSAGE = 2000;

/** What ssh and the operating system say when the way to a command is blocked for now. */
const PASSING_ANYWHERE =
  /^ssh:.*(timed out|refused|No route)|Connection .*(closed|reset) by|Broken pipe|server \S+ not responding|Resource temporarily unavailable/m;

/** The codes by which a shell says that it could not start a program. */
const NEVER_RAN = [126, 127];

/** When the script is itself a job, these describe its node, and not the ones that its workers will get. */
const OF_THIS_JOB = { TMPDIR: undefined, CUDA_VISIBLE_DEVICES: undefined };

export interface Output {
  stdout: string;
  stderr: string;
  /** The command, `what` it did, and what it printed. */
  describe: (what: string) => string;
}

/** Starts an adapter's programs, and tells what kind of failure each of their failures is. */
export class Commands {
  private readonly adapter: Adapter;
  private readonly spec: ClusterSpec;
  private readonly env: NodeJS.ProcessEnv;

  constructor(adapter: Adapter, spec: ClusterSpec, settings: string[], base = process.env) {
    this.adapter = adapter;
    this.spec = spec;
    const env = { ...base, ...(detectAllocation().jobId && OF_THIS_JOB) };
    this.env = adapter.environment?.(env, settings) ?? env;
  }

  async run(name: string, args: string[], input?: string): Promise<Output> {
    const { commands, commandPrefix = [], commandTimeout = DEFAULT_COMMAND_TIMEOUT_MS } = this.spec.options;
    const own = [...(commands?.[name] ?? [this.adapter.programs[name] ?? name]), ...args];
    // ssh joins its arguments and gives them to a shell.
    const isRemote = commandPrefix.some((word) => basename(word).endsWith("ssh"));
    const [program = "", ...words] = [...commandPrefix, ...(isRemote ? own.map(shellQuote) : own)];
    const { execa } = await import("execa");
    // A script that works in a temporary folder may have removed it by the time its jobs are cancelled.
    const cwd = existsSync(this.spec.workingDirectory) ? this.spec.workingDirectory : "/";
    const child = execa(program, words, {
      cwd,
      env: this.env,
      extendEnv: false,
      input: input ?? "",
      detached: true,
      reject: false,
    });
    // execa's own timeout would wait for a wrapper script's children, which hold the pipes.
    let timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      signalGroup(child.pid, "SIGKILL");
    }, commandTimeout);
    const { stdout = "", stderr = "", failed, exitCode, code, signal, shortMessage = "" } = await child;
    clearTimeout(timer);

    const printed = [stderr, stdout].join("\n").trim();
    const describe = (what: string): string =>
      `\`${[program, ...words].map(shellQuote).join(" ").slice(0, OUTPUT_IN_MESSAGE)}\` ${what}${printed ? `:\n${printed.slice(0, OUTPUT_IN_MESSAGE)}` : "."}`;
    if (timedOut)
      throw new CommandError(
        describe(`did not finish within the commandTimeout of ${formatDuration(commandTimeout)}`),
        "passing",
      );
    if (code === "ENOENT") {
      const message = `"${program}" was not found on ${hostname()}. Run the script on a login node, or set commands.${name} or commandPrefix.`;
      throw new CommandError(message, "refusal");
    }
    // The rows of a listing hold users' own text.
    const complaint = name === "submit" ? printed : stderr || stdout;
    const kind = signal ? "passing" : this.kindOf(complaint);
    const isAnswer =
      name !== "submit" &&
      kind !== "passing" &&
      !NEVER_RAN.includes(exitCode!) &&
      this.adapter.faults.gone?.test(complaint);
    if (!failed || isAnswer) return { stdout, stderr, describe };
    throw new CommandError(
      describe(exitCode === undefined ? `failed (${shortMessage})` : `exited with code ${exitCode}`),
      kind,
    );
  }

  kindOf(complaint: string): FailureKind {
    const { passing, limit, arraySize } = this.adapter.faults;
    if (passing?.test(complaint) || PASSING_ANYWHERE.test(complaint)) return "passing";
    if (limit?.test(complaint)) return "limit";
    return arraySize?.test(complaint) || /array/i.test(complaint) ? "array" : "refusal";
  }
}
