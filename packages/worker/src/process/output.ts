import { countOf, type FromWorker } from "@tsworker/protocol";
import type { Output } from "../thread-messages.ts";

/** What one worker may send to terminals: a burst, then a steady rate. A long line counts as several. */
const BURST_LINES = 2000;
const LINES_PER_SECOND = 200;
const CHARACTERS_PER_LINE = 500;
const OMISSION_REPORT_MS = 5000;

/** Writes all that tasks print to the job's log, and passes on to their scripts as much as a terminal can take. */
export class OutputRelay {
  private readonly send: (message: FromWorker) => void;
  private readonly omitted = new Map<number, number>();
  private allowance = BURST_LINES;
  private updatedMs = performance.now();

  constructor(send: (message: FromWorker) => void) {
    this.send = send;
  }

  relay({ stream, text, by }: Output): void {
    const lines = text.split(/(?<=\n)/);
    process[stream].write(by ? lines.map((line) => `[task ${by.id}] ${line}`).join("") : text);
    if (!by) return;
    const nowMs = performance.now();
    this.allowance = Math.min(BURST_LINES, this.allowance + ((nowMs - this.updatedMs) / 1000) * LINES_PER_SECOND);
    this.updatedMs = nowMs;
    let shown = 0;
    for (const line of lines) {
      const cost = Math.ceil(line.length / CHARACTERS_PER_LINE);
      if (cost > this.allowance) break;
      this.allowance -= cost;
      shown += 1;
    }
    if (shown > 0) this.send({ type: "output", client: by.client, stream, text: lines.slice(0, shown).join("") });
    if (shown < lines.length) this.omit(by.client, lines.length - shown);
  }

  /** Says so at once, since the script may be about to end, and then keeps quiet for a while. */
  private omit(client: number, count: number): void {
    const earlier = this.omitted.get(client);
    this.omitted.set(client, (earlier ?? 0) + count);
    if (earlier !== undefined) return;
    const tell = (text: string): void =>
      this.send({ type: "output", client, stream: "stderr", text: `tsworker: ${text}\n` });
    tell("tasks print more than a terminal can take, so lines are left out. The job's log has them all.");
    setTimeout(() => {
      tell(`${countOf(this.omitted.get(client)!, "line")} of output left out.`);
      this.omitted.delete(client);
    }, OMISSION_REPORT_MS).unref();
  }
}
