import { randomBytes } from "node:crypto";
import { copyInto, encode, formatSize, LARGE_VALUE_BYTES, MAX_VALUE_BYTES, TsworkerError } from "@tsworker/protocol";

/** Begins each placeholder. No value can contain it, since it never leaves this module. */
const MARKER = randomBytes(16);

/** A placeholder is msgpack's two-byte header, the marker and an index. A buffer gets a bin32 header instead. */
const PLACEHOLDER_BYTES = 2 + MARKER.length + 4;
const BIN32 = 0xc6;
const BIN32_HEADER_BYTES = 5;

export type Allocate = (byteLength: number) => Uint8Array;

/** Encodes a message that contains large buffers, and copies each of them only once, into an output of exact size. */
export class OutOfBandBuffers {
  private readonly buffers: Uint8Array[] = [];

  /** Returns what the message must contain, exactly once, instead of `bytes`. */
  addPlaceholder(bytes: Uint8Array): Uint8Array {
    if (bytes.length < LARGE_VALUE_BYTES) return bytes;
    const placeholder = Buffer.concat([MARKER], MARKER.length + 4);
    placeholder.writeUInt32LE(this.buffers.push(bytes) - 1, MARKER.length);
    return placeholder;
  }

  /** Returns the same bytes as `encode`, from `allocate` if they are large. `getName` names the value in errors. */
  encode(
    message: unknown,
    getName: () => string,
    allocate: Allocate = (byteLength) => Buffer.allocUnsafeSlow(byteLength),
  ): Uint8Array {
    let rest = encode(message);
    if (this.buffers.length === 0 && rest.length < LARGE_VALUE_BYTES) return rest;
    const parts: Uint8Array[] = [];
    for (
      let markerOffset;
      this.buffers.length > 0 && (markerOffset = rest.indexOf(MARKER)) >= 0;
      rest = rest.subarray(markerOffset - 2 + PLACEHOLDER_BYTES)
    ) {
      const buffer = this.buffers[rest.readUInt32LE(markerOffset + MARKER.length)]!;
      const header = Buffer.alloc(BIN32_HEADER_BYTES, BIN32);
      header.writeUInt32BE(buffer.length, 1);
      parts.push(rest.subarray(0, markerOffset - 2), header, buffer);
    }
    parts.push(rest);
    const byteLength = parts.reduce((sum, { length }) => sum + length, 0);
    if (byteLength > MAX_VALUE_BYTES) throw createSizeError(getName(), byteLength, MAX_VALUE_BYTES);
    const output = allocate(byteLength);
    let offset = 0;
    for (const part of parts) {
      copyInto(output.subarray(offset), part);
      offset += part.length;
    }
    return output;
  }
}

export function createSizeError(name: string, byteLength: number, limitBytes: number): TsworkerError {
  const reason = `it takes at least ${formatSize(byteLength)}, and the limit is ${formatSize(limitBytes)}`;
  return createLimitError(name, reason);
}

export function createLimitError(name: string, reason: string): TsworkerError {
  return new TsworkerError("LIMIT_EXCEEDED", `Cannot send ${name}: ${reason}. Split it, or pass the path of a file.`);
}

export function copyToArrayBuffer(bytes: Uint8Array): ArrayBuffer {
  if (bytes.length < LARGE_VALUE_BYTES) return new Uint8Array(bytes).buffer;
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copyInto(copy, bytes);
  return copy.buffer;
}
