/** `fill` takes at most this much at once. */
const COPY_BYTES = 2 ** 30;

/** Below this, making a view for `fill` costs more than it saves. */
const SHORT_COPY_BYTES = 1024;

/** As `target.set(source)`, which to or from shared memory goes byte by byte unless both are aligned alike. */
export function copyInto(target: Uint8Array, source: Uint8Array): void {
  if (source.length < SHORT_COPY_BYTES) return target.set(source);
  for (let at = 0; at < source.length; at += COPY_BYTES) {
    const piece = source.subarray(at, at + COPY_BYTES);
    Buffer.from(target.buffer, target.byteOffset + at, piece.length).fill(piece);
  }
}
