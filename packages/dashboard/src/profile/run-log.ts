import type { Status } from "@tsworker/protocol";
import { decodeFile, type Cause, type LogEvent } from "@tsworker/scheduler";
import { Attempts } from "./attempts.ts";
import type { WorkerRow } from "./tables.ts";

export type EventOf<Type> = Extract<LogEvent, { type: Type }>;

/** One run's event log, decoded. */
export class RunLog {
  readonly runId: string;
  readonly host: string;
  readonly startedAt: string;
  /** The time that it covers. */
  readonly fromMs: number;
  readonly toMs: number;
  readonly isComplete: boolean;
  readonly counts: Status["tasks"];
  readonly attempts: Attempts;
  /** By the numbers that records and events use. */
  readonly functions: string[] = [];
  readonly causes: Cause[] = [];
  readonly workers = new Map<number, WorkerRow>();
  private readonly events: LogEvent[];

  /** Throws if it is damaged. */
  constructor(files: Uint8Array[]) {
    const frames = files.flatMap(decodeFile);
    this.events = frames.flatMap(({ events }) => events);
    const [[run], first, last] = [this.eventsOf("run"), frames[0], frames.at(-1)];
    if (!run || !first || !last) throw new Error("it breaks off before its first frame");
    const hasGaps = last.sequence - first.sequence >= frames.length;
    this.runId = run.runId;
    this.host = run.host;
    this.startedAt = new Date(run.epochMs).toISOString();
    this.fromMs = first.fromMs;
    this.toMs = last.timeMs;
    this.isComplete = first.sequence === 0 && !hasGaps;
    this.counts = last.tasks;
    this.attempts = new Attempts(frames, hasGaps);
    for (const { index, name } of this.eventsOf("function")) this.functions[index] = name;
    for (const { index, title, frames } of this.eventsOf("cause")) this.causes[index] = { title, frames };
    this.readWorkers();
  }

  eventsOf<Type extends LogEvent["type"]>(type: Type): EventOf<Type>[] {
    return this.events.filter((event): event is EventOf<Type> => event.type === type);
  }

  private readWorkers(): void {
    const { runId } = this;
    for (const { worker, id, jobId, host, threads, timeMs } of this.eventsOf("worker"))
      this.workers.set(worker, {
        runId,
        id,
        jobId,
        host,
        threads,
        joinedMs: timeMs,
        leftMs: undefined,
        cpuMs: 0,
        changes: [],
      });
    for (const { worker, timeMs, change, cpuMs } of this.eventsOf("worker-change")) {
      const row = this.workers.get(worker);
      if (!row) continue;
      row.changes.push({ timeMs, change });
      row.cpuMs = cpuMs;
      if (change === "left") row.leftMs = timeMs;
    }
  }
}
