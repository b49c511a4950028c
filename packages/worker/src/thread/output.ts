import { Console } from "node:console";
import { Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { taskContext } from "@tsworker/client";
import type { Output } from "../thread-messages.ts";
import type { Attempt } from "./attempt.ts";
import type { Uplink } from "./uplink.ts";

/** A line that never ends, such as a progress bar's, is cut at this length. */
const LONGEST_LINE = 64 * 1024;

type Stream = Output["stream"];

/** Takes over this thread's stdout and stderr. Node's own would hold back what a busy task prints, and lose it on a cancel. */
export class TaskOutput {
  private readonly uplink: Uplink;
  /** The last line of each stream, until it ends. */
  private readonly partial = new Map<Attempt | undefined, Record<Stream, string>>();

  constructor(uplink: Uplink) {
    this.uplink = uplink;
    for (const stream of ["stdout", "stderr"] as const) {
      const decoder = new StringDecoder();
      const write = (chunk: Buffer, _: unknown, done: () => void): void => {
        this.add(stream, decoder.write(chunk));
        done();
      };
      // As with Node's own, a pipeline that ends the stream must not silence what comes after it.
      const open = (): void => {
        const value = new Writable({ write }).once("finish", open);
        Object.defineProperty(process, stream, { value, configurable: true });
        Object.assign(console, new Console(process.stdout, process.stderr));
      };
      open();
    }
  }

  finishLines(attempt: Attempt): void {
    const rest = this.partial.size > 0 && this.partial.get(attempt);
    if (!rest) return;
    this.partial.delete(attempt);
    for (const stream of ["stdout", "stderr"] as const)
      if (rest[stream]) this.send(attempt, stream, `${rest[stream]}\n`);
  }

  private add(stream: Stream, chunk: string): void {
    const attempt = taskContext.getStore() as Attempt | undefined;
    const rest = this.partial.get(attempt) ?? { stdout: "", stderr: "" };
    let text = rest[stream] + chunk;
    const mustEnd = text.length > LONGEST_LINE || attempt?.outcome !== undefined;
    if (mustEnd && !text.endsWith("\n")) text += "\n";
    const end = text.lastIndexOf("\n") + 1;
    if (end > 0) this.send(attempt, stream, text.slice(0, end));
    rest[stream] = text.slice(end);
    if (rest.stdout || rest.stderr) this.partial.set(attempt, rest);
    else this.partial.delete(attempt);
  }

  private send(attempt: Attempt | undefined, stream: Stream, text: string): void {
    this.uplink.send({
      type: "output",
      stream,
      text,
      by: attempt && { id: attempt.id, client: attempt.task.call.clientContext.client },
    });
  }
}
