import { open, readFile, rm, type FileHandle } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, TsworkerError } from "@tsworker/protocol";
import { FILE_HEADER, logFileName } from "./format.ts";

export interface LogBounds {
  /** A file ends at either of these. The second bounds the memory that a reader needs. */
  fileBytes: number;
  fileRecords: number;
  filesKept: number;
  /** What may wait for a disk that is slow or full. */
  backlogBytes: number;
}

export const LOG_BOUNDS: LogBounds = {
  fileBytes: 16 * 2 ** 20,
  fileRecords: 1_000_000,
  filesKept: 4,
  backlogBytes: 16 * 2 ** 20,
};

/** One run's log on disk. Nobody waits for a write, and one that fails is tried again at the next `flush`. */
export class LogFiles {
  private readonly pathOf: (part: number) => string;
  private readonly warn: (text: string) => void;
  private readonly bounds: LogBounds;
  private readonly backlog: { part: number; bytes: Uint8Array }[] = [];
  private backlogBytes = 0;
  /** The file that the next frame is for, and the one that is open. They differ while the disk is behind. */
  private next = { part: 0, bytes: 0, records: 0 };
  private current: { part: number; handle: FileHandle; position: number } | undefined;
  private hasGap = false;
  private writing: Promise<void> | undefined;
  private failure: string | undefined;

  constructor(directory: string, runId: string, warn: (text: string) => void, bounds = LOG_BOUNDS) {
    this.pathOf = (part) => join(directory, logFileName(runId, part));
    this.warn = warn;
    this.bounds = bounds;
  }

  /** Whether a reader may lack the frames before the next one. */
  get needsContext(): boolean {
    return !this.isBehind && (this.hasGap || this.next.bytes === 0);
  }

  add(frame: Uint8Array, records: number): void {
    this.hasGap = this.isBehind;
    if (this.hasGap) return;
    const { next, bounds } = this;
    const bytes = next.bytes === 0 ? Buffer.concat([FILE_HEADER, frame]) : frame;
    this.backlog.push({ part: next.part, bytes });
    this.backlogBytes += bytes.length;
    next.bytes += bytes.length;
    next.records += records;
    if (next.bytes >= bounds.fileBytes || next.records >= bounds.fileRecords)
      this.next = { part: next.part + 1, bytes: 0, records: 0 };
  }

  /** Never rejects. */
  flush(): Promise<void> {
    return (this.writing ??= this.writeBacklog()
      .catch((error: unknown) => {
        const failure = `Cannot write the event log: ${messageOf(error)}.`;
        if (this.failure === undefined) this.warn(`${failure} The run goes on, and the log may have gaps.`);
        this.failure = failure;
      })
      .finally(() => (this.writing = undefined)));
  }

  /** All that is kept, oldest file first. */
  async read(): Promise<Uint8Array[]> {
    await this.flush();
    if (this.failure) throw new TsworkerError("LIMIT_EXCEEDED", this.failure);
    const last = this.current!.part;
    const first = Math.max(0, last + 1 - this.bounds.filesKept);
    return Promise.all(Array.from({ length: last + 1 - first }, (_, index) => readFile(this.pathOf(first + index))));
  }

  async close(): Promise<void> {
    await this.flush();
    await this.closeCurrent();
  }

  private get isBehind(): boolean {
    return this.backlogBytes > this.bounds.backlogBytes;
  }

  private async writeBacklog(): Promise<void> {
    for (let first; (first = this.backlog[0]); this.failure = undefined) {
      const file = first.part === this.current?.part ? this.current : await this.open(first.part);
      // A disk that fills up takes a part, and the rest follows when there is room.
      const { bytesWritten } = await file.handle.write(first.bytes, 0, first.bytes.length, file.position);
      file.position += bytesWritten;
      this.backlogBytes -= bytesWritten;
      first.bytes = first.bytes.subarray(bytesWritten);
      if (first.bytes.length === 0) this.backlog.shift();
    }
  }

  private async open(part: number): Promise<NonNullable<LogFiles["current"]>> {
    await this.closeCurrent();
    const { filesKept } = this.bounds;
    if (part >= filesKept) await rm(this.pathOf(part - filesKept), { force: true });
    return (this.current = { part, handle: await open(this.pathOf(part), "wx", 0o600), position: 0 });
  }

  private async closeCurrent(): Promise<void> {
    const handle = this.current?.handle;
    this.current = undefined;
    await handle?.close().catch((error: unknown) => this.warn(`Cannot finish the event log: ${messageOf(error)}.`));
  }
}
