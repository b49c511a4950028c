import { Field } from "@tsworker/scheduler";
import { jobRows } from "../profile/jobs.ts";
import type { RunLog } from "../profile/run-log.ts";
import { concurrencyRows, windowsOver } from "../profile/series.ts";
import { taskRow } from "../profile/tasks.ts";

const COUNTER_POINTS = 1000;

/** The trace's number for the process that shows jobs and counters. Workers follow it. */
const CLUSTER = 1;

/** In the Trace Event Format: a process for each worker, and in it a slice for each attempt. */
export function* traceLines(log: RunLog): Generator<string> {
  yield `{"displayTimeUnit":"ms","traceEvents":[${JSON.stringify(named("process_name", CLUSTER, 0, "Cluster"))}`;
  for (const events of [clusterEvents(log), attemptEvents(log)])
    for (const event of events) yield `,${JSON.stringify(event)}`;
  yield "]}";
}

function* clusterEvents(log: RunLog): Generator<object> {
  for (const [index, { id, submittedMs, pendingMs, runningMs }] of jobRows(log).entries()) {
    const place = { ph: "X", pid: CLUSTER, tid: index + 1 };
    const [submitted, started] = [microseconds(submittedMs), microseconds(submittedMs + pendingMs)];
    yield named("thread_name", CLUSTER, place.tid, `Job ${id}`);
    if (pendingMs > 0) yield { ...place, name: "job pending", ts: submitted, dur: started - submitted };
    if (runningMs > 0) yield { ...place, name: "job running", ts: started, dur: microseconds(runningMs) };
  }
  for (const { timeMs, waiting, queued, running } of concurrencyRows(log, windowsOver(log, COUNTER_POINTS)))
    yield { ph: "C", pid: CLUSTER, name: "tasks", ts: microseconds(timeMs), args: { waiting, queued, running } };
}

function* attemptEvents(log: RunLog): Generator<object> {
  const { attempts, workers } = log;
  const pidOf = (worker: number): number => CLUSTER + 1 + worker;
  for (const [worker, { id, host }] of workers)
    yield named("process_name", pidOf(worker), 0, `Worker ${id} on ${host}`);
  const tracks = new Map<string, { tid: number; freeUs: number }>();
  // Viewers expect a thread's number to be unique among all processes.
  let lastTid = 1_000_000;
  for (let index = 0; index < attempts.length; index++) {
    if (!attempts.hasRun(index)) continue;
    const { id, name, attempt, outcome, thread } = taskRow(log, index);
    const pid = pidOf(attempts.get(index, Field.worker));
    let track = tracks.get(`${pid} ${thread}`);
    if (!track) {
      tracks.set(`${pid} ${thread}`, (track = { tid: ++lastTid, freeUs: 0 }));
      yield named("thread_name", pid, track.tid, `Thread ${thread}`);
    }
    const [startUs, endUs] = [
      microseconds(attempts.get(index, Field.started)),
      microseconds(attempts.get(index, Field.finished)),
    ];
    const [tid, args] = [track.tid, { id, attempt, outcome }];
    // Slices of one thread must not overlap, and others run there while a task waits for a future.
    if (attempts.get(index, Field.lent) > 0) {
      yield { ph: "b", cat: "task", id: index, pid, tid, name, ts: startUs, args };
      yield { ph: "e", cat: "task", id: index, pid, tid, name, ts: endUs };
    } else {
      const ts = Math.max(startUs, track.freeUs);
      track.freeUs = Math.max(ts, endUs);
      yield { ph: "X", cat: "task", pid, tid, name, ts, dur: track.freeUs - ts, args };
    }
  }
}

function named(what: string, pid: number, tid: number, name: string): object {
  return { ph: "M", name: what, pid, tid, args: { name } };
}

function microseconds(ms: number): number {
  return Math.round(ms * 1000);
}
