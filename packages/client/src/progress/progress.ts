import type { Future } from "../future.ts";
import type { Session } from "../session.ts";
import type { Submitter } from "../submitter.ts";
import type { Flow, Follower } from "./activity.ts";
import { Display } from "./display.ts";

/** Work that follows within this time carries on in the same bars, as in a loop that awaits each task. */
const LINGER_MS = 1000;

export function progressOfFutures(session: Session, futures: Future<unknown>[]): Promise<void> {
  const sources = futures.map((future) => future.asInput().source);
  return new Promise((resolve) => {
    let isComplete = false;
    const finishIfIdle = (): void => {
      if (isComplete && display.unfinished === 0) resolve(display.finish());
    };
    const display = new Display(session, finishIfIdle);
    for (const source of sources) display.addTask(source);
    isComplete = true;
    finishIfIdle();
  });
}

export function progressOfClient({ session, activity }: Submitter): Promise<void> {
  if (activity.follower instanceof ClientProgress) return activity.follower.idle();
  const progress = (activity.follower = new ClientProgress(session));
  for (const future of session.unsettled()) if (typeof future.shownAs === "string") progress.addTask(future);
  for (const flow of activity.flows) progress.addFlow(flow);
  return progress.idle();
}

/** Shows each spell of a client's work in a display of its own. */
class ClientProgress implements Follower {
  private readonly session: Session;
  private readonly waiters: (() => void)[] = [];
  private display: Display | undefined;
  private isCheckDue = false;
  private linger: NodeJS.Timeout | undefined;

  constructor(session: Session) {
    this.session = session;
  }

  addTask(future: Future<unknown>): void {
    this.current().addTask(future);
  }

  addFlow(flow: Flow): void {
    this.current().addFlow(flow);
  }

  idle(): Promise<void> {
    this.checkSoon();
    return new Promise((resolve) => this.waiters.push(resolve));
  }

  private current(): Display {
    return (this.display ??= new Display(this.session, () => this.checkSoon()));
  }

  /** The script has its turn first, to submit what follows. */
  private checkSoon(): void {
    if (this.isCheckDue) return;
    this.isCheckDue = true;
    setImmediate(() => {
      this.isCheckDue = false;
      if (this.waiters.length > 0) this.finishIfIdle();
      else this.linger = this.linger?.refresh() ?? setTimeout(() => this.finishIfIdle(), LINGER_MS).unref();
    });
  }

  private finishIfIdle(): void {
    if (this.display?.unfinished) return;
    this.display?.finish();
    this.display = undefined;
    for (const resolve of this.waiters.splice(0)) resolve();
  }
}
