import { hash, randomBytes } from "node:crypto";

/** Identifies one task's sequence of random numbers: the seed, followed by the task's index. */
export type SequenceId = string;

/** Gives the id for the task at `offset` in a range of reserved indexes. */
export type SequenceRange = (offset: number) => SequenceId;

/**
 * xoshiro128** by Blackman and Vigna, with two outputs combined into 53 bits in [0, 1). Its state is the SHA-256 of
 * `sequenceId`, so that consecutive ids give unrelated sequences. Without an id, the state is random.
 */
export function createRandom(sequenceId: SequenceId | undefined): () => number {
  const state = sequenceId === undefined ? randomBytes(16) : hash("sha256", sequenceId, "buffer");
  let [s0, s1, s2, s3] = [0, 4, 8, 12].map((offset) => state.readInt32LE(offset)) as [number, number, number, number];
  const nextUint32 = (): number => {
    const result = Math.imul(rotateLeft(Math.imul(s1, 5), 7), 9);
    const shifted = s1 << 9;
    s2 ^= s0;
    s3 ^= s1;
    s1 ^= s2;
    s0 ^= s3;
    s2 ^= shifted;
    s3 = rotateLeft(s3, 11);
    return result >>> 0;
  };
  return () => ((nextUint32() >>> 5) * 2 ** 26 + (nextUint32() >>> 6)) / 2 ** 53;
}

/** Numbers one client's seeded tasks. */
export class SequenceCounter {
  /** How many ranges of unknown length have been reserved. Each takes all remaining indexes of its epoch. */
  private epoch = 0;
  private nextIndex = 0;

  takeId(seed: number | string): SequenceId {
    return formatId(seed, this.epoch, this.nextIndex++);
  }

  /** `stream` and `reduce` submit as results arrive. They reserve their indexes first, so that timing changes none. */
  reserveRange(seed: number | string, length: number | undefined): SequenceRange {
    const { epoch, nextIndex: startIndex } = this;
    if (length === undefined) [this.epoch, this.nextIndex] = [epoch + 1, 0];
    else this.nextIndex += length;
    // A collection may grow while it is iterated, and its extra items must not take the indexes of later tasks.
    return (offset) =>
      length === undefined || offset < length
        ? formatId(seed, epoch, startIndex + offset)
        : `${formatId(seed, epoch, startIndex)}+${offset}`;
  }
}

function formatId(seed: number | string, epoch: number, index: number): SequenceId {
  return `${typeof seed} ${seed} ${epoch}:${index}`;
}

function rotateLeft(value: number, bitCount: number): number {
  return (value << bitCount) | (value >>> (32 - bitCount));
}
