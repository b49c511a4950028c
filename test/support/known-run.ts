import { serialize } from "@tsworker/serialization";
import { Recorder } from "../../packages/scheduler/src/event-log/recorder.ts";
import { Scenario, workerHello } from "./scenario.ts";

export const HOSTILE_NAME = "<script>window.injected = true</script>";
export const FORMULA_NAME = '=HYPERLINK("x", "y")';

const WORKER = 1;

/** The worker's clock is this far ahead of the scheduler's. */
const SKEW_MS = 5_000_000;

/** The scheduler's core with its recorder, on a clock that moves only when it is told to. */
export class RecordedScenario extends Scenario {
  warnings = [];

  constructor(runDirectory, runId, logBounds) {
    super();
    this.recorder = new Recorder({ runDirectory, runId, logBounds }, this.state, (text) => this.warnings.push(text));
    this.recorder.nowMs = () => this.state.clockMs;
    this.state.journal = this.recorder;
    this.recorder.start({ spilledBytes: 0 });
  }

  at(ms) {
    this.state.clockMs = ms;
    return this;
  }

  job(state, reason = "") {
    this.recorder.jobs([{ id: "7", state, reason }], "", 2);
  }

  join() {
    this.step({ type: "joined", peer: "supervisor", hello: { type: "supervisor", supervisorId: "7.0" } });
    this.step({ type: "joined", peer: WORKER, hello: { ...workerHello("7.0", 2), jobId: "7" } });
    this.vitals();
  }

  vitals(fields) {
    const clockMs = this.state.clockMs + SKEW_MS;
    this.from(WORKER, { type: "vitals", clockMs, cpuMs: 0, spilledBytes: 0, memoryBytes: 0, slow: [], ...fields });
  }

  /** The task has run from `startMs` until now. */
  ran(name, thread, startMs, error) {
    const values = [error ? serialize(error, "error") : "result"];
    this.from(WORKER, {
      type: "finished",
      outcomes: { ids: this.taskIds([name]), failed: [error !== undefined], values },
      runs: { thread, startUs: 1000 * (SKEW_MS + startMs), runningUs: [1000 * (this.state.clockMs - startMs)] },
    });
  }
}

function thrown(Class, line) {
  return Object.assign(new Class("no"), { stack: `${Class.name}: no\n    at fit (/project/model.ts:${line}:9)` });
}

/**
 * Writes the log of a run of ten seconds. Its one job is pending for two, and starts up for one.
 *
 *   second    3   4   5   6   7   8   9
 *   thread 0  [a ][b     ][d         ]
 *   thread 1      [c!]  [c][e!]
 */
export async function writeKnownRun(folder, runId = "known") {
  const run = new RecordedScenario(folder, runId);
  run.submit(["a"], { fn: "load" });
  run.submit(["b", "c"], { fn: "fit", needs: ["a"], retries: 1 });
  run.submit(["d"], { fn: HOSTILE_NAME, needs: ["b", "c"] });
  run.submit(["e"], { fn: FORMULA_NAME, needs: ["b"] });
  run.recorder.scaled("", 1, "tasks are waiting");
  run.job("pending", "Priority");
  run.recorder.transfer("started", { key: 99, bytes: 2 ** 20 }, "client", "scheduler");
  run.at(100).recorder.transfer("arrived", { key: 99, bytes: 2 ** 20 }, "client", "scheduler");
  run.at(2000).job("running");
  run.at(3000).join();
  run.at(4000).ran("a", 0, 3000);
  run.at(5000).ran("c", 1, 4000, thrown(TypeError, 12));
  run.at(5500).step({ type: "retry-due", id: run.taskIds(["c"])[0] });
  run.at(6000).ran("c", 1, 5500);
  run.ran("b", 0, 4000);
  run.at(6500).ran("e", 1, 6000, thrown(RangeError, 30));
  run.at(7000).vitals({ cpuMs: 4500, spilledBytes: 2 ** 21 });
  run.at(9000).ran("d", 0, 6000);
  run.at(10_000).step({ type: "left", peer: WORKER, reason: "", silent: false });
  run.job("ended", "COMPLETED");
  await run.recorder.close();
  return folder;
}
