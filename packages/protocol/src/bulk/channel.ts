import type { OnReadOpts, Socket } from "node:net";
import { copyInto } from "../copy-bytes.ts";

/** Small enough to stay in the processor's cache while it is encrypted, and to let other work in between. */
const PIECE_BYTES = 256 * 1024;

/** What may arrive ahead of its reader before the socket is paused, such as while a piece is written to disk. */
const READ_AHEAD_BYTES = 4 * 2 ** 20;

export const GET = 1;
export const PUT = 2;
/** The answers. That many bytes follow: of the value for a `GET`, or of a message for a `FAULT`. */
export const OK = 3;
export const MISSING = 4;
export const FAULT = 5;

export interface Header {
  kind: number;
  key: number;
  bytes: number;
}

const HEADER_BYTES = 24;

/** Fills the whole of `target` with the next bytes. */
export type Read = (target: Uint8Array) => Promise<void>;
export type Write = (bytes: Uint8Array) => Promise<void>;

/** A socket that carries large values, one at a time and apart from all messages, as a header and then raw bytes. */
export class Channel {
  readonly socket: Socket;
  private readonly arrived: Uint8Array[] = [];
  private arrivedBytes = 0;
  private reading: { rest: Uint8Array; resolve(): void; reject(error: Error): void } | undefined;
  private failure: Error | undefined;

  /** A socket that is opened with `onread` puts bytes straight where they belong. An accepted one cannot. */
  constructor(socket: Socket | ((onread: OnReadOpts) => Socket)) {
    this.socket =
      typeof socket === "function" ? socket(this.inPlace()) : socket.on("data", (bytes: Buffer) => this.take(bytes));
    this.socket
      .on("timeout", () => this.socket.destroy(new Error("the transfer stalled")))
      .on("error", (error) => (this.failure ??= error))
      .once("close", () => {
        this.failure ??= new Error("the other side closed the link");
        this.reading?.reject(this.failure);
      });
  }

  readonly read: Read = (target) =>
    new Promise((resolve, reject) => {
      this.reading = { rest: target, resolve, reject };
      this.advance(0);
      this.handOn();
      if (this.failure) reject(this.failure);
      else if (this.arrivedBytes < READ_AHEAD_BYTES) this.socket.resume();
    });

  readonly write: Write = async (bytes) => {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      await new Promise<void>((resolve, reject) =>
        this.socket.write(bytes.subarray(at, at + PIECE_BYTES), (error) => (error ? reject(error) : resolve())),
      );
    }
  };

  async readHeader(): Promise<Header> {
    const header = Buffer.alloc(HEADER_BYTES);
    await this.read(header);
    return { kind: header.readDoubleLE(0), key: header.readDoubleLE(8), bytes: header.readDoubleLE(16) };
  }

  writeHeader({ kind, key, bytes }: Header): Promise<void> {
    const header = Buffer.alloc(HEADER_BYTES);
    [kind, key, bytes].forEach((field, index) => header.writeDoubleLE(field, 8 * index));
    return this.write(header);
  }

  private inPlace(): OnReadOpts {
    const spare = Buffer.allocUnsafeSlow(PIECE_BYTES);
    return {
      // Node throws if it is given shared memory to read into, and its TLS crashes on a buffer of 2 GiB.
      buffer: () =>
        this.reading?.rest.buffer instanceof ArrayBuffer ? this.reading.rest.subarray(0, PIECE_BYTES) : spare,
      callback: (count, buffer) => {
        const bytes = buffer.subarray(0, count);
        const isAllAwaited = count <= (this.reading?.rest.length ?? 0);
        if (buffer !== spare) this.advance(count);
        else this.take(isAllAwaited ? bytes : Buffer.from(bytes));
        return true;
      },
    };
  }

  private take(bytes: Uint8Array): void {
    this.arrived.push(bytes);
    this.arrivedBytes += bytes.length;
    this.handOn();
    if (this.arrivedBytes >= READ_AHEAD_BYTES) this.socket.pause();
  }

  private handOn(): void {
    for (let bytes; this.reading && (bytes = this.arrived.shift());) {
      const count = Math.min(bytes.length, this.reading.rest.length);
      if (count < bytes.length) this.arrived.unshift(bytes.subarray(count));
      copyInto(this.reading.rest, bytes.subarray(0, count));
      this.arrivedBytes -= count;
      this.advance(count);
    }
  }

  private advance(count: number): void {
    const reading = this.reading!;
    reading.rest = reading.rest.subarray(count);
    if (reading.rest.length > 0) return;
    this.reading = undefined;
    reading.resolve();
  }
}
