import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, writeFileSync } from "node:fs";
import { signalGroup } from "@tsworker/protocol";
import type { JobReport } from "../adapters/adapter.ts";
import { logFileOf } from "../job-request.ts";
import { localJobFiles } from "../job-script.ts";
import type { ClusterSpec } from "../spec.ts";
import type { JobSystem } from "./job-system.ts";

/** Time for a cancelled job to run its epilogue, as a batch system would allow. */
const KILL_AFTER_MS = 5000;

/** Runs each job as a process group on this machine. */
export class LocalSystem implements JobSystem {
  private readonly spec: ClusterSpec;
  private readonly jobs = new Map<
    string,
    { pid: number | undefined; exited: Promise<unknown>; ending: string | undefined }
  >();

  constructor(spec: ClusterSpec) {
    this.spec = spec;
  }

  async submit(): Promise<string[]> {
    if (this.jobs.size === 0) writeFileSync(this.spec.scriptFile, localJobFiles(this.spec).script, { mode: 0o700 });
    const id = `${["local", encodeURIComponent(this.spec.pool)].filter(Boolean).join("-")}-${this.jobs.size + 1}`;
    const log = openSync(logFileOf(this.spec, id), "a", 0o600);
    const child = spawn("bash", [this.spec.scriptFile, id], { detached: true, stdio: ["ignore", log, log] });
    closeSync(log);
    await once(child, "spawn");
    const job = { pid: child.pid, exited: once(child, "exit"), ending: undefined as string | undefined };
    this.jobs.set(id, job);
    child.once("exit", (code, signal) => {
      job.ending = signal ? `killed by ${signal}` : `exit code ${code}`;
      signalGroup(child.pid, "SIGKILL");
    });
    return [id];
  }

  list(): Promise<JobReport[]> {
    return Promise.resolve(
      Array.from(this.jobs, ([id, { ending }]) => ({
        id,
        state: ending ? "ended" : "running",
        reason: ending,
      })),
    );
  }

  async cancel(jobIds: string[]): Promise<void> {
    const running = jobIds.flatMap((id) => this.jobs.get(id) ?? []).filter(({ ending }) => !ending);
    await Promise.all(
      running.map(async ({ pid, exited }) => {
        signalGroup(pid, "SIGTERM");
        const timer = setTimeout(signalGroup, KILL_AFTER_MS, pid, "SIGKILL");
        await exited;
        clearTimeout(timer);
      }),
    );
  }
}
