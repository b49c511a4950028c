import { AsyncResource } from "node:async_hooks";
import type { Status } from "@tsworker/protocol";
import { Footer } from "./footer.ts";
import type { Figures } from "./row.ts";
import { bars, describeCluster, plainLine } from "./text.ts";

/** Plain lines come soon at first, and then rarely enough for the log of a run that takes days. */
const FIRST_LINES_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;

export interface View {
  update(rows: Figures[], status: Status | undefined): void;
  finish(rows: Figures[]): void;
}

export function createView(): View {
  const footer = Footer.ofTerminal();
  return footer ? barsIn(footer) : new PlainView();
}

function barsIn(footer: Footer): View {
  const view: View = {
    update: (rows, status) => footer.show(view, bars(rows, status, footer.width)),
    finish: (rows) => footer.leave(view, bars(rows, undefined, footer.width)),
  };
  return view;
}

/** Says nothing twice, so a run that waits fills no log. */
class PlainView implements View {
  /** Inside a task, only what is written in its context reaches the script. */
  private readonly write = AsyncResource.bind((text: string) => process.stderr.write(text));
  private readonly said = new Map<string, string>();
  private pauseMs = FIRST_LINES_MS;
  private dueMs = performance.now() + FIRST_LINES_MS;

  update(rows: Figures[], status: Status | undefined): void {
    if (performance.now() < this.dueMs) return;
    this.pauseMs = Math.min(2 * this.pauseMs, LONGEST_PAUSE_MS);
    this.dueMs = performance.now() + this.pauseMs;
    this.print(rows, status);
  }

  finish(rows: Figures[]): void {
    this.print(rows, undefined);
  }

  private print(rows: Figures[], status: Status | undefined): void {
    for (const row of rows) {
      const { name, total, done, failed, cancelled, tookMs } = row;
      const cluster = status && tookMs === undefined ? `; ${describeCluster(status)}` : "";
      const news = [total, done, failed, cancelled, tookMs, cluster].join();
      if (this.said.get(name) !== news) this.write(`tsworker: ${plainLine(row)}${cluster}\n`);
      this.said.set(name, news);
    }
  }
}
