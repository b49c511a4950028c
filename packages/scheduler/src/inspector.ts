import type { Status } from "@tsworker/protocol";
import type { State, Worker } from "./core/state.ts";
import { runningOn, statusOf } from "./core/status.ts";
import { findTasks, nextInQueues, type Whereabouts } from "./core/whereabouts.ts";
import type { Recorder } from "./event-log/recorder.ts";

export interface WorkerLoad {
  /** As in the event log. */
  number: number;
  id: string;
  jobId: string;
  host: string;
  state: "running" | "draining" | "cut off";
  threads: number;
  running: number;
  /** As of its last report, which is at most a second old. */
  busyCores: number;
  cpuMs: number;
  memoryBytes: number;
  memoryLimitBytes: number;
}

/** An attempt that has been running for long enough that its worker has said so. */
export interface SlowAttempt {
  id: number;
  worker: number;
  thread: number;
  startMs: number;
  functionIndex: number;
}

/** A view of a running scheduler. It keeps nothing, so it costs nothing until it is asked. */
export class Inspector {
  readonly recorder: Recorder;
  private readonly state: State;

  constructor(state: State, recorder: Recorder) {
    this.state = state;
    this.recorder = recorder;
  }

  status(): Status {
    return statusOf(this.state);
  }

  workers(): WorkerLoad[] {
    return Array.from(this.state.workers.values(), loadOf);
  }

  slowAttempts(): SlowAttempt[] {
    const attempts: SlowAttempt[] = [];
    for (const { peer: worker, tasks, lending, info } of this.state.workers.values()) {
      // Those that run are among the first that it was given, and the rest may be thousands.
      let left = 2 * info.offer.cores + lending.size;
      for (const { id, history, call } of tasks.values()) {
        const run = history?.run;
        if (left-- === 0) break;
        if (!run) continue;
        const functionIndex = this.recorder.tasks.tallyOf(call).index;
        attempts.push({ id, worker, thread: run.thread, startMs: run.startMs, functionIndex });
      }
    }
    return attempts;
  }

  /** Of the tasks that match an id or a part of a name, or without one of those that are next in their queues. */
  whereabouts(query: string, most: number): Whereabouts[] {
    const nowMs = this.recorder.nowMs();
    return query ? findTasks(this.state, query, most, nowMs) : nextInQueues(this.state, most, nowMs);
  }
}

function loadOf(worker: Worker): WorkerLoad {
  const { peer, info, vitals, cutOff, draining } = worker;
  return {
    number: peer,
    id: info.workerId,
    jobId: info.jobId,
    host: info.host,
    state: cutOff ? "cut off" : draining ? "draining" : "running",
    threads: info.offer.cores,
    running: runningOn(worker),
    busyCores: vitals?.busyCores ?? 0,
    cpuMs: vitals?.cpuMs ?? 0,
    memoryBytes: vitals?.memoryBytes ?? 0,
    memoryLimitBytes: info.offer.memoryBytes,
  };
}
