/** Numbers from 0 up to 1, the same for the same seed. A task makes its own, since a shared one would be changed by it. */
export function randomFrom(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);
