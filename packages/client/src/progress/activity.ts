import { lengthOf, type Source } from "../feed.ts";
import type { Future } from "../future.ts";

export type Fate = "done" | "failed" | "cancelled";

/** A stream or a reduction. It counts items, since most of its tasks do not exist yet, or hold many. */
export class Flow {
  readonly name: string;
  /** Undefined if the source does not say. */
  readonly length: number | undefined;
  done = 0;
  fate: Fate | undefined;
  private readonly listeners: (() => void)[] = [];

  constructor(name: string, length: number | undefined) {
    this.name = name;
    this.length = length;
  }

  /** Calls `listener` once it has ended, which may be at once. */
  onEnd(listener: () => void): void {
    if (this.fate) listener();
    else this.listeners.push(listener);
  }

  end(fate: Fate): void {
    this.fate = fate;
    for (const listener of this.listeners.splice(0)) listener();
  }
}

export interface Follower {
  addTask(future: Future<unknown>): void;
  addFlow(flow: Flow): void;
}

/** Notes what a client's work is called, in case its progress is asked for. Until then, nothing is counted by task. */
export class Activity {
  readonly flows = new Set<Flow>();
  /** Is told of all new work. */
  follower: Follower | undefined;
  /** Of the calls that are defined. */
  readonly names = new Map<number, string>();

  noteTask(call: number, future: Future<unknown>): void {
    future.shownAs = this.names.get(call);
    if (future.shownAs !== undefined) this.follower?.addTask(future);
  }

  /** The flow is named after the first call, and stands for the tasks of all of them. */
  startFlow(calls: [number, ...number[]], items: Source<unknown>): Flow {
    const flow = new Flow(this.names.get(calls[0])!, lengthOf(items));
    for (const call of calls) this.names.delete(call);
    this.flows.add(flow);
    flow.onEnd(() => this.flows.delete(flow));
    this.follower?.addFlow(flow);
    return flow;
  }
}
