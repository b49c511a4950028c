import { LARGE_VALUE_BYTES, type SerializedValue } from "@tsworker/protocol";
import type { Session } from "../session.ts";
import { codeOf } from "./script-code.ts";
import { digestOfBody, type FoundRecord } from "./store/earlier-runs.ts";
import type { InBody, SavedRecord } from "./store/format.ts";
import { digestOfBytes, lengthOf, Unreadable } from "./tree.ts";
import { readValue, type ByteSource } from "./values/read.ts";
import { writeValue } from "./values/write.ts";

/** A table is read as a whole and stays in memory, so a longer value is kept out of it. */
const MAX_BYTES_IN_TABLE = 1024;

/** A record's value for a result that is not simple. */
export function encodeResult(
  payload: SerializedValue,
  { registry }: Session,
): [SavedRecord["value"], body?: Uint8Array[]] {
  let holdsCode = false;
  const parts = writeValue(payload, (description, inside) => {
    holdsCode = true;
    return codeOf(registry).names.describe(description, inside);
  });
  return lengthOf(parts) <= MAX_BYTES_IN_TABLE ? [Buffer.concat(parts)] : [[digestOfBytes(parts), holdsCode], parts];
}

/** A record's result, or how to read a large one. Throws if it cannot be used. */
export function resultIn({ value, body }: FoundRecord, session: Session): SerializedValue | (() => Uint8Array) {
  if (value instanceof Uint8Array) return readResult(sourceOf(value), session);
  if (!Array.isArray(value)) return value;
  if (!body || digestOfBody(body) !== value[0]) throw new Unreadable("its checksum is wrong");
  return readerOf(value, body, session) ?? readResult(body, session);
}

/** None for a result with code: whether that can be found must be known while its task can still be run instead. */
export function readerOf([, holdsCode]: InBody, body: ByteSource, session: Session): (() => Uint8Array) | undefined {
  return holdsCode || body.length < LARGE_VALUE_BYTES ? undefined : () => readResult(body, session) as Uint8Array;
}

function readResult(source: ByteSource, session: Session): SerializedValue {
  const units = new Set<string>();
  const packed = readValue(source, (form, parts) => codeOf(session.registry).names.find(form, parts, units));
  if (units.size > 0) session.sendCode(units);
  return packed;
}

export function sourceOf(bytes: Uint8Array): ByteSource {
  return { length: bytes.length, read: (into, at) => into.set(bytes.subarray(at, at + into.length)) };
}
