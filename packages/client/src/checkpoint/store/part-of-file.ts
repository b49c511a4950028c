import { readSync } from "node:fs";
import { slicesOf, Unreadable } from "../tree.ts";
import type { ByteSource } from "../values/read.ts";

export function partOfFile(descriptor: () => number, start: number, length: number): ByteSource {
  const read = (into: Uint8Array, position: number): void => {
    let at = start + position;
    for (const slice of slicesOf([into])) {
      if (readSync(descriptor(), slice, 0, slice.length, at) < slice.length)
        throw new Unreadable("its checkpoint file has become shorter");
      at += slice.length;
    }
  };
  return { length, read };
}
