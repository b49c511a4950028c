import type { Status } from "@tsworker/protocol";
import type { Future, Listener } from "../future.ts";
import type { Session } from "../session.ts";
import type { Flow, Follower } from "./activity.ts";
import { Row, type Figures } from "./row.ts";
import { createView } from "./views.ts";

const FRAME_MS = 100;
const STATUS_MS = 1000;

/** A script may give every task a name of its own. */
const NAMES_SHOWN = 10;
const OTHERS = "(others)";

/** Those that have not drawn their last frame. */
const unfinishedDisplays = new Set<Display>();

function finishAll(): void {
  for (const display of unfinishedDisplays) display.finish();
}

/** Counts the work that it is given, and draws it until `finish`. It keeps no script alive. */
export class Display implements Follower {
  /** Of the tasks and flows. */
  unfinished = 0;
  private readonly session: Session;
  private readonly onIdle: () => void;
  private readonly rows = new Map<string, { row: Row; onSettled: Listener }>();
  private readonly view = createView();
  private readonly timer = setInterval(() => this.draw(), FRAME_MS).unref();
  private status: Status | undefined;
  private statusDueMs = 0;

  constructor(session: Session, onIdle: () => void) {
    this.session = session;
    this.onIdle = onIdle;
    // Later handlers may write straight to the terminal.
    if (unfinishedDisplays.add(this).size === 1) process.prependListener("exit", finishAll);
  }

  addTask(future: Future<unknown>): void {
    const { shownAs = OTHERS, state } = future;
    if (typeof shownAs !== "string") return this.addFlow(shownAs);
    const { row, onSettled } = this.rowOf(shownAs);
    this.unfinished += 1;
    row.addTask(state !== "pending");
    // A failure that only a bar has counted is still one that nobody has looked at.
    future.listen(onSettled, false);
  }

  addFlow(flow: Flow): void {
    this.unfinished += 1;
    this.rowOf(flow.name).row.addFlow(flow);
    flow.onEnd(() => this.countOff());
  }

  finish(): void {
    if (!unfinishedDisplays.delete(this)) return;
    if (unfinishedDisplays.size === 0) process.off("exit", finishAll);
    clearInterval(this.timer);
    this.view.finish(this.measure());
  }

  private rowOf(wanted: string): { row: Row; onSettled: Listener } {
    const known = this.rows.get(wanted);
    if (known) return known;
    if (this.rows.size >= NAMES_SHOWN && wanted !== OTHERS) return this.rowOf(OTHERS);
    const row = new Row(wanted);
    const onSettled: Listener = (future) => {
      row.settleTask(future.session.fateOf(future));
      this.countOff();
    };
    return this.rows.set(wanted, { row, onSettled }).get(wanted)!;
  }

  private countOff(): void {
    if (--this.unfinished === 0) this.onIdle();
  }

  private measure(): Figures[] {
    const nowMs = performance.now();
    return Array.from(this.rows.values(), ({ row }) => {
      if (this.status?.workers.length === 0) row.restartRate(nowMs);
      return row.measure(nowMs);
    });
  }

  private draw(): void {
    if (this.unfinished > 0 && performance.now() >= this.statusDueMs) this.askForStatus();
    this.view.update(this.measure(), this.status);
  }

  private askForStatus(): void {
    this.statusDueMs = Infinity;
    this.session.status().then(
      (status) => {
        this.status = status;
        // The scheduler's cost grows with the cluster, and so a large one is asked less often.
        this.statusDueMs = performance.now() + Math.max(STATUS_MS, status.jobs.length + status.workers.length);
      },
      () => this.finish(),
    );
  }
}
