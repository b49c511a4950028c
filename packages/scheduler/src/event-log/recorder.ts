import { hostname } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import type { Status, ValueStore } from "@tsworker/protocol";
import Denque from "denque";
import { LRUCache } from "lru-cache";
import type { Ending, Journal, Place, Trouble, WorkerChange } from "../core/journal.ts";
import type { Run, State, Task, Worker } from "../core/state.ts";
import { countTasks } from "../core/status.ts";
import type { Value } from "../core/values.ts";
import { encodeFrame, type LogEvent, type LoggedPlace } from "./format.ts";
import { LogFiles, type LogBounds } from "./log-files.ts";
import { TaskRecorder } from "./task-recorder.ts";

/** The most that is lost when the process is killed. */
export const FRAME_MS = 250;

/** While nothing happens, an empty frame shows that the run was still alive. */
const IDLE_FRAME_MS = 10_000;

/** A disk that hangs must not keep a cluster from closing. */
const CLOSE_PATIENCE_MS = 2000;

/** The frames that stay in memory for the dashboard: a million tiny tasks, or at least ten minutes. */
const RECENT_BYTES = 6 * 2 ** 20;
const RECENT_FRAMES = 2400;
const DEPARTED_KEPT = 2000;

export interface RunSettings {
  runDirectory: string;
  runId: string;
  logBounds?: LogBounds;
}

type JobEvent = Extract<LogEvent, { type: "job" }>;

/** Keeps a run's event log. It gathers what the core and the cluster tell it, and hands that to the disk in frames. */
export class Recorder implements Journal {
  readonly runId: string;
  readonly tasks = new TaskRecorder((event) => this.define(event));
  /** The latest frames, and the ids of the workers that left last. */
  readonly recent = new Denque<Uint8Array>();
  readonly departed = new LRUCache<number, string>({ max: DEPARTED_KEPT });
  readonly totals = { transferredBytes: 0, spilledBytes: 0 };
  private readonly state: State;
  private readonly files: LogFiles;
  private readonly originMs = performance.now();
  /** What a reader must be told again if it starts in the middle. */
  private readonly definitions: LogEvent[] = [];
  private readonly liveWorkers = new Map<Worker, LogEvent>();
  private readonly liveJobs = new Map<string, JobEvent[]>();
  private readonly endedJobs = new Map<string, Set<string>>();
  private events: LogEvent[] = [];
  private sequence = 0;
  private lastFrameMs = 0;
  private recentBytes = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor({ runDirectory, runId, logBounds }: RunSettings, state: State, warn: (text: string) => void) {
    this.runId = runId;
    this.state = state;
    this.files = new LogFiles(runDirectory, runId, warn, logBounds);
    this.define({ type: "run", timeMs: 0, runId, epochMs: Date.now(), host: hostname() });
  }

  nowMs(): number {
    return performance.now() - this.originMs;
  }

  start(store: Pick<ValueStore, "spilledBytes">): void {
    let spilledBytes = 0;
    const tick = (): void => {
      if (store.spilledBytes > spilledBytes) this.spilled("scheduler", store.spilledBytes - spilledBytes);
      ({ spilledBytes } = store);
      if (this.tasks.hasNews || this.events.length > 0 || this.nowMs() - this.lastFrameMs > IDLE_FRAME_MS)
        this.endFrame();
      void this.files.flush();
    };
    tick();
    this.timer = setInterval(tick, FRAME_MS).unref();
  }

  /** The contents of the log's files, up to this moment. */
  read(): Promise<Uint8Array[]> {
    this.endFrame();
    return this.files.read();
  }

  async close(): Promise<void> {
    if (!this.timer) return;
    clearInterval(this.timer);
    this.events.push({ type: "closed", timeMs: this.nowMs() });
    this.endFrame();
    await Promise.race([this.files.close(), delay(CLOSE_PATIENCE_MS, null, { ref: false })]);
  }

  /** Takes all the jobs of a pool, and notes those that have changed. */
  jobs(jobs: Status["jobs"], pool: string, cores: number): void {
    const ended = this.endedJobs.get(pool);
    for (const { id, state, reason } of jobs) {
      const history = this.liveJobs.get(id) ?? [];
      const last = history.at(-1);
      if (state === "ended" ? ended?.has(id) : last?.state === state && last.reason === reason) continue;
      const event: JobEvent = { type: "job", timeMs: this.nowMs(), id, pool, cores, state, reason };
      this.events.push(event);
      const firstOfEachState = history.filter(
        (old, at) => history.findIndex(({ state }) => state === old.state) === at,
      );
      if (state === "ended") this.liveJobs.delete(id);
      else this.liveJobs.set(id, [...firstOfEachState, event]);
    }
    this.endedJobs.set(pool, new Set(jobs.flatMap(({ id, state }) => (state === "ended" ? id : []))));
  }

  scaled(pool: string, jobs: number, reason: string): void {
    this.events.push({ type: "scaling", timeMs: this.nowMs(), pool, jobs, reason });
  }

  submitted(task: Task): void {
    this.tasks.submitted(task, this.state.clockMs);
  }

  started(task: Task): void {
    this.tasks.started(task);
  }

  ended(task: Task, run: Run | undefined, ending: Ending, trouble?: Trouble): void {
    this.tasks.ended(task, run, ending, trouble, this.state.clockMs);
  }

  workerJoined(worker: Worker): void {
    const { workerId: id, jobId, host, offer, isReplacement = false } = worker.info;
    const timeMs = this.state.clockMs;
    const event: LogEvent = {
      type: "worker",
      timeMs,
      worker: worker.peer,
      id,
      jobId,
      host,
      threads: offer.cores,
      isReplacement,
    };
    this.events.push(event);
    this.liveWorkers.set(worker, event);
  }

  workerChanged(worker: Worker, change: WorkerChange): void {
    const cpuMs = worker.vitals?.cpuMs ?? 0;
    this.events.push({ type: "worker-change", timeMs: this.state.clockMs, worker: worker.peer, change, cpuMs });
    if (change !== "left") return;
    this.liveWorkers.delete(worker);
    this.departed.set(worker.peer, worker.info.workerId);
  }

  spilled(place: Place, bytes: number): void {
    this.totals.spilledBytes += bytes;
    this.events.push({ type: "spill", timeMs: this.nowMs(), place: numberOf(place), bytes });
  }

  transfer(phase: "started" | "arrived" | "failed", { key, bytes }: Value, from: Place, to: Place): void {
    if (phase === "started") this.totals.transferredBytes += bytes;
    const timeMs = this.state.clockMs;
    this.events.push({ type: "transfer", timeMs, phase, key: key!, bytes, from: numberOf(from), to: numberOf(to) });
  }

  private define(event: LogEvent): void {
    this.definitions.push(event);
    this.events.push(event);
  }

  private endFrame(): void {
    const events = this.files.needsContext ? [...new Set([...this.context(), ...this.events])] : this.events;
    const [sequence, fromMs, timeMs] = [this.sequence++, this.lastFrameMs, this.nowMs()];
    const { records, recordCount } = this.tasks.take();
    const bytes = encodeFrame({
      threads: this.state.threads,
      sequence,
      fromMs,
      timeMs,
      tasks: countTasks(this.state),
      events,
      records,
      recordCount,
    });
    this.events = [];
    this.lastFrameMs = timeMs;
    this.files.add(bytes, recordCount);
    this.recent.push(bytes);
    this.recentBytes += bytes.length;
    while (this.recent.length > RECENT_FRAMES || (this.recentBytes > RECENT_BYTES && this.recent.length > 1))
      this.recentBytes -= this.recent.shift()!.length;
  }

  private context(): LogEvent[] {
    return [...this.definitions, ...this.liveWorkers.values(), ...[...this.liveJobs.values()].flat()];
  }
}

function numberOf(place: Place): LoggedPlace {
  return typeof place === "string" ? place : place.peer;
}
