import { crc32 } from "node:zlib";
import { decode, encode, type Status } from "@tsworker/protocol";

// A run's log is a series of files. Each is a line that names the version, and then frames: a length, its complement,
// a checksum, and a `Frame` in msgpack. Times are since the run began, on the scheduler's clock.

/** Raised for any change that an older reader would get wrong. Every earlier version must still be read. */
export const LOG_VERSION = 1;

export const FILE_HEADER = Buffer.from(`tsworker events ${LOG_VERSION}\n`);
const ANY_HEADER = /^tsworker events (\d+)\n/;
const LONGEST_HEADER_BYTES = 32;

const FRAME_HEADER_BYTES = 12;

/** Why attempts ended badly. An error's message is no part of it, since that may quote arguments or secrets. */
export interface Cause {
  /** Such as "RangeError", or "TsworkerError TIMEOUT". */
  title: string;
  /** The top lines of the stack. */
  frames: string[];
}

/** A worker's number, or else one of the two other places where a value can be. */
export type LoggedPlace = number | "scheduler" | "client";

export type LogEvent = { timeMs: number } & (
  | { type: "run"; runId: string; epochMs: number; host: string }
  | { type: "closed" }
  | { type: "function"; index: number; name: string }
  | ({ type: "cause"; index: number } & Cause)
  | { type: "job"; id: string; pool: string; cores: number; state: Status["jobs"][number]["state"]; reason: string }
  | { type: "scaling"; pool: string; jobs: number; reason: string }
  | { type: "worker"; worker: number; id: string; jobId: string; host: string; threads: number; isReplacement: boolean }
  | { type: "worker-change"; worker: number; change: string; cpuMs: number }
  | { type: "spill"; place: LoggedPlace; bytes: number }
  | { type: "transfer"; phase: string; key: number; bytes: number; from: LoggedPlace; to: LoggedPlace }
);

/** What happened after `fromMs`. The first frame of a file, or after a gap, also repeats the events that still hold. */
export interface Frame {
  sequence: number;
  fromMs: number;
  timeMs: number;
  tasks: Status["tasks"];
  threads: number;
  events: LogEvent[];
  /** As `records.ts` writes them. */
  records: Uint8Array;
  recordCount: number;
}

export function logFileName(runId: string, part: number): string {
  return `events-${runId}-${part}.bin`;
}

export function parseLogFileName(name: string): { runId: string; part: number } | undefined {
  const [, runId, part] = /^events-(\w+)-(\d+)\.bin$/.exec(name) ?? [];
  return runId === undefined ? undefined : { runId, part: Number(part) };
}

export function encodeFrame(frame: Frame): Buffer {
  const body = encode(frame);
  // Frames are kept for a while, and a small one must not pin a shared buffer.
  const bytes = Buffer.allocUnsafeSlow(FRAME_HEADER_BYTES + body.length);
  bytes.writeInt32LE(body.length, 0);
  bytes.writeInt32LE(~body.length, 4);
  bytes.writeUInt32LE(crc32(body), 8);
  bytes.set(body, FRAME_HEADER_BYTES);
  return bytes;
}

export function decodeFrame(bytes: Uint8Array): Frame {
  return decode(bytes.subarray(FRAME_HEADER_BYTES)) as Frame;
}

/** Throws if the file is damaged. One that merely breaks off is still being written, or its writer was killed. */
export function decodeFile(file: Uint8Array): Frame[] {
  const bytes = Buffer.from(file.buffer, file.byteOffset, file.length);
  if (FILE_HEADER.subarray(0, bytes.length).equals(bytes)) return [];
  const [header, version] = ANY_HEADER.exec(bytes.toString("latin1", 0, LONGEST_HEADER_BYTES)) ?? [];
  if (!header) throw new Error("it is not an event log");
  if (Number(version) > LOG_VERSION)
    throw new Error(`it has format ${version}, and this tsworker reads up to ${LOG_VERSION}`);
  const frames: Frame[] = [];
  for (let at = header.length, end; at + FRAME_HEADER_BYTES <= bytes.length; at = end) {
    const length = bytes.readInt32LE(at);
    const hasLength = length > 0 && ~length === bytes.readInt32LE(at + 4);
    end = at + FRAME_HEADER_BYTES + length;
    // After a power cut, a file may end in zeros.
    if (hasLength ? end > bytes.length : bytes.subarray(at).every((byte) => byte === 0)) break;
    if (!hasLength || crc32(bytes.subarray(at + FRAME_HEADER_BYTES, end)) !== bytes.readUInt32LE(at + 8))
      throw new Error(`its checksum fails at byte ${at}`);
    frames.push(decodeFrame(bytes.subarray(at, end)));
  }
  return frames;
}
