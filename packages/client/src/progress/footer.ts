import { fstatSync } from "node:fs";

const NEWLINE = 10;

/** A line that wrapped would take more rows than are erased. */
const [WRAP_OFF, WRAP_ON] = ["\x1b[?7l", "\x1b[?7h"];

/** Lines that stay at the foot of the terminal, below all that the script and its tasks print. */
export class Footer {
  private static shared: Footer | undefined;
  private readonly parts = new Map<object, string[]>();
  private readonly write = process.stderr.write.bind(process.stderr);
  private drawn: string[] = [];
  /** Someone has printed half a line, which a redraw would erase. */
  private isLineOpen = false;
  private redraw: NodeJS.Immediate | undefined;

  /** Undefined if stderr is no terminal, or if stdout is a pipe, since `tee` would print where the lines are. */
  static ofTerminal(): Footer | undefined {
    if (!process.stderr.isTTY || process.env.TERM === "dumb") return undefined;
    const stdout = fstatSync(1);
    return stdout.isFIFO() || stdout.isSocket() ? undefined : (Footer.shared ??= new Footer());
  }

  private constructor() {
    for (const stream of [process.stdout, process.stderr]) if (stream.isTTY) this.giveWayTo(stream);
  }

  get width(): number {
    return process.stderr.columns || 80;
  }

  show(owner: object, lines: string[]): void {
    this.parts.set(owner, lines);
    this.draw();
  }

  /** Prints an owner's lines for the last time, to scroll away like any others. */
  leave(owner: object, lines: string[]): void {
    this.parts.delete(owner);
    if (lines.length > 0) process.stderr.write(`${this.isLineOpen ? "\n" : ""}${lines.join("\n")}\n`);
  }

  private giveWayTo(stream: NodeJS.WriteStream): void {
    const write = stream.write.bind(stream) as (...args: unknown[]) => boolean;
    stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      this.replace([]);
      const hasRoom = write(chunk, ...rest);
      if (chunk.length > 0) this.isLineOpen = chunk.at(-1) !== (typeof chunk === "string" ? "\n" : NEWLINE);
      if (this.parts.size > 0) this.redraw ??= setImmediate(() => this.draw()).unref();
      return hasRoom;
    };
  }

  private draw(): void {
    this.redraw = undefined;
    // The cursor cannot go back to what has scrolled off the top.
    if (!this.isLineOpen) this.replace([...this.parts.values()].flat().slice(1 - (process.stderr.rows || 24)));
  }

  private replace(lines: string[]): void {
    const { drawn } = this;
    if (lines.join("\n") === drawn.join("\n")) return;
    const erase = drawn.length > 0 ? `\r\x1b[${drawn.length}A\x1b[J` : "";
    this.write(erase + (lines.length > 0 ? `${WRAP_OFF}${lines.join("\n")}\n${WRAP_ON}` : ""));
    this.drawn = lines;
  }
}
