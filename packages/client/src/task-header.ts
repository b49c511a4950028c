import { decode, encode, type SerializedValue } from "@tsworker/protocol";
import type { StateAttachment } from "@tsworker/serialization";
import type { SequenceId } from "./random.ts";

/** What one task needs besides its call and arguments. It precedes the arguments, so other tasks pay nothing for it. */
export interface TaskHeader {
  sequenceId: SequenceId | undefined;
  /** The keys of the package configurations that the task must see. */
  configKeys: string[];
  /** Replaces the module state of its call. */
  state: StateAttachment | undefined;
}

/** msgpack never uses this byte, so no serialized value begins with it. */
const HEADER_MARK = 0xc1;
const PREFIX_BYTES = 5;

type EncodedHeader = [
  sequenceId: SequenceId | undefined,
  configKeys: string[],
  state: StateAttachment | undefined,
  inlineArgs?: SerializedValue,
];

export function prependHeader({ sequenceId, configKeys, state }: TaskHeader, args: SerializedValue): Uint8Array {
  const isBytes = args instanceof Uint8Array;
  const header = encode(
    (isBytes ? [sequenceId, configKeys, state] : [sequenceId, configKeys, state, args]) satisfies EncodedHeader,
  );
  const bytes = Buffer.allocUnsafe(PREFIX_BYTES + header.length + (isBytes ? args.length : 0));
  bytes[0] = HEADER_MARK;
  bytes.writeUInt32LE(header.length, 1);
  bytes.set(header, PREFIX_BYTES);
  if (isBytes) bytes.set(args, PREFIX_BYTES + header.length);
  return bytes;
}

/** Undefined if `bytes` are arguments without a header. */
export function splitHeader(bytes: SerializedValue): { header: TaskHeader; args: SerializedValue } | undefined {
  if (!(bytes instanceof Uint8Array) || bytes[0] !== HEADER_MARK) return undefined;
  const end = PREFIX_BYTES + (bytes[1]! | (bytes[2]! << 8) | (bytes[3]! << 16) | (bytes[4]! << 24));
  const [sequenceId, configKeys, state, inlineArgs] = decode(bytes.subarray(PREFIX_BYTES, end)) as EncodedHeader;
  return { header: { sequenceId, configKeys, state }, args: end < bytes.length ? bytes.subarray(end) : inlineArgs };
}
