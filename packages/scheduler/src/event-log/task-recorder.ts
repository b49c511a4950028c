import type { Ending, Trouble } from "../core/journal.ts";
import type { Call, Run, Sending, Task } from "../core/state.ts";
import { Causes, cut } from "./causes.ts";
import type { LogEvent } from "./format.ts";
import { ABSENT, Field, Kind, RecordWriter } from "./records.ts";

/** Later names all count as one, since a program may give each task its own. */
const MOST_FUNCTIONS = 20_000;
const NAME_CHARACTERS = 200;

export interface FunctionTally {
  index: number;
  name: string;
  submitted: number;
  done: number;
  failed: number;
  cancelled: number;
}

/** Turns what happens to tasks into records. It is on the path of every task, so it allocates nothing for one. */
export class TaskRecorder {
  readonly functions = new Map<string, FunctionTally>();
  readonly causes: Causes;
  private readonly writer = new RecordWriter();
  private readonly define: (event: LogEvent) => void;
  private lastCall: { id: number; tally: FunctionTally } | undefined;
  /** Tasks that were submitted together, and are not written yet. */
  private readonly group = { firstId: 0, count: 0, functionIndex: 0, timeMs: 0, isReady: false };

  /** What the last record was made from, if it was of a plain task that is done. */
  private readonly last = {
    callId: ABSENT,
    submittedMs: 0,
    sent: undefined as Sending | undefined,
    thread: 0,
    endMs: 0,
  };

  /** `define` gets the events that say what the indexes in records stand for. */
  constructor(define: (event: LogEvent) => void) {
    this.define = define;
    this.causes = new Causes(({ index, title, frames }) => define({ type: "cause", timeMs: 0, index, title, frames }));
  }

  get hasNews(): boolean {
    return this.writer.count + this.group.count > 0;
  }

  submitted(task: Task, nowMs: number): void {
    const { group } = this;
    const tally = this.tallyOf(task.call);
    const isReady = task.readyMs !== undefined;
    tally.submitted += 1;
    const isNext = task.id === group.firstId + group.count && nowMs === group.timeMs;
    if (!isNext || tally.index !== group.functionIndex || isReady !== group.isReady) {
      this.writeGroup();
      group.firstId = task.id;
      group.functionIndex = tally.index;
      group.timeMs = nowMs;
      group.isReady = isReady;
    }
    group.count += 1;
  }

  started(task: Task): void {
    this.writeAttempt(task, task.history?.run, Kind.running, ABSENT, undefined);
  }

  ended(task: Task, run: Run | undefined, ending: Ending, trouble: Trouble | undefined, nowMs: number): void {
    const tally = this.tallyOf(task.call);
    if (ending === "done" && this.writeIfLikeLast(task, run, nowMs)) return void (tally.done += 1);
    let kind: number = ending === "done" ? Kind.done : Kind[ending];
    if (ending !== "retried" && ending !== "interrupted") {
      if (task.history?.remakes) kind = Kind.remade;
      else if (ending === "done") tally.done += 1;
      else tally[ending] += 1;
    }
    this.writeAttempt(task, run, kind, trouble ? this.causes.count(trouble, task.id, tally.name) : ABSENT, nowMs);
  }

  take(): { records: Uint8Array; recordCount: number } {
    this.writeGroup();
    this.last.callId = ABSENT;
    return { recordCount: this.writer.count, records: this.writer.take() };
  }

  /** Tasks that made the whole trip together differ only in their ids and in when they ran. */
  private writeIfLikeLast(task: Task, run: Run | undefined, nowMs: number): boolean {
    const { last, writer } = this;
    if (task.call.id !== last.callId || !isPlain(task) || run?.thread !== last.thread || nowMs !== last.endMs)
      return false;
    if (task.submittedMs !== last.submittedMs || task.sent !== last.sent) return false;
    writer.row[Field.id] = task.id;
    writer.row[Field.started] = microseconds(run.startMs);
    writer.row[Field.finished] = microseconds(run.endMs);
    writer.add(Field.finished + 1);
    return true;
  }

  private writeAttempt(task: Task, run: Run | undefined, kind: number, cause: number, endMs: number | undefined): void {
    const { row } = this.writer;
    const { sent, call } = task;
    row[Field.id] = task.id;
    row[Field.kind] = kind;
    row[Field.function] = this.tallyOf(call).index;
    row[Field.attempt] = task.attempt;
    row[Field.cores] = call.policy.reserves.cores;
    row[Field.after] = task.links?.lastNeed ?? call.links?.lastNeed ?? ABSENT;
    row[Field.cause] = cause;
    row[Field.worker] = sent ? sent.worker : ABSENT;
    row[Field.thread] = run ? run.thread : ABSENT;
    row[Field.submitted] = microseconds(task.submittedMs);
    row[Field.ready] = microseconds(task.readyMs);
    row[Field.fetching] = microseconds(task.history?.fetchingMs);
    row[Field.assigned] = microseconds(sent?.ms);
    row[Field.started] = microseconds(run?.startMs);
    row[Field.finished] = microseconds(run?.endMs);
    row[Field.delivered] = microseconds(endMs);
    row[Field.lent] = task.history ? microseconds(task.history.lentMs) : 0;
    this.writer.add();
    const { last } = this;
    last.callId = kind === Kind.done && run && isPlain(task) ? call.id : ABSENT;
    if (last.callId === ABSENT) return;
    last.submittedMs = task.submittedMs!;
    last.sent = sent;
    last.thread = run!.thread;
    last.endMs = endMs!;
  }

  private writeGroup(): void {
    const { group, writer } = this;
    if (group.count === 0) return;
    // The other fields mean nothing here, and cost nothing while they stay as they were.
    writer.row[Field.id] = group.firstId;
    writer.row[Field.kind] = Kind.submitted;
    writer.row[Field.attempt] = group.count;
    writer.row[Field.function] = group.functionIndex;
    writer.row[Field.submitted] = microseconds(group.timeMs);
    writer.row[Field.ready] = group.isReady ? microseconds(group.timeMs) : ABSENT;
    writer.add();
    this.last.callId = ABSENT;
    group.firstId += group.count;
    group.count = 0;
  }

  tallyOf(call: Call): FunctionTally {
    if (this.lastCall?.id === call.id) return this.lastCall.tally;
    const tally = this.functions.get(call.name) ?? this.addFunction(cut(call.name, NAME_CHARACTERS));
    this.lastCall = { id: call.id, tally };
    return tally;
  }

  private addFunction(shortName: string): FunctionTally {
    const { functions } = this;
    const name = functions.size < MOST_FUNCTIONS || functions.has(shortName) ? shortName : "(other functions)";
    if (!functions.has(name)) {
      const index = functions.size;
      functions.set(name, { index, name, submitted: 0, done: 0, failed: 0, cancelled: 0 });
      this.define({ type: "function", timeMs: 0, index, name });
    }
    return functions.get(name)!;
  }
}

function isPlain(task: Task): boolean {
  return (
    task.links === undefined && task.history === undefined && task.attempt === 1 && task.readyMs === task.submittedMs
  );
}

function microseconds(ms: number | undefined): number {
  return ms === undefined || Number.isNaN(ms) ? ABSENT : Math.floor(ms * 1000 + 0.5);
}
