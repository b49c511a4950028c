/**
 * Combines values as the leaves of one binary tree, whose shape depends only on how many there are.
 * So a floating-point sum is the same however the leaves were cut into chunks.
 */
export class Pairwise<T> {
  private readonly subtrees: { value: T; leaves: number }[] = [];
  private readonly combine: (left: T, right: T) => T;

  constructor(combine: (left: T, right: T) => T) {
    this.combine = combine;
  }

  /** `leaves` is a power of two that divides the number of leaves so far, except in the last subtree. */
  add(value: T, leaves: number): void {
    const { subtrees } = this;
    while (subtrees.at(-1)?.leaves === leaves) {
      value = this.combine(subtrees.pop()!.value, value);
      leaves *= 2;
    }
    subtrees.push({ value, leaves });
  }

  /** Call after at least one `add`. */
  result(): T {
    return this.subtrees.map(({ value }) => value).reduceRight((right, left) => this.combine(left, right));
  }
}
