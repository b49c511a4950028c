import { Packr } from "msgpackr";
import { BATCH_BYTES } from "./limits.ts";

const packr = new Packr({ useRecords: false, variableMapSize: true, mapsAsObjects: true });

/** The result is a view of a buffer that later results share, so it must not be transferred. */
export function encode(message: unknown): Buffer {
  const bytes = packr.pack(message);
  // A buffer that grew for one large message would otherwise be kept alive by every small one.
  if (bytes.buffer.byteLength > 8 * BATCH_BYTES) packr.useBuffer(Buffer.allocUnsafeSlow(64 * 1024));
  return bytes;
}

/** Byte arrays in the result are views of `bytes`. */
export function decode(bytes: Uint8Array): unknown {
  return packr.unpack(bytes);
}

export function decodeAll(bytes: Uint8Array): unknown[] {
  return packr.unpackMultiple(bytes);
}

/** Encodes into a buffer of its own, since a view would take its whole backing store to another thread. */
export function encodeForThread(message: unknown): Uint8Array<ArrayBuffer> {
  return new Uint8Array(encode(message));
}
