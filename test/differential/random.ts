/** A seeded pseudorandom generator (Mulberry32). */
export class Random {
  #state;

  constructor(seed) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1);
  }

  /** An integer from `min` to `max`, both included. */
  drawInteger(min, max) {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return min + Math.floor((((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32) * (max - min + 1));
  }

  drawBoolean(probability = 0.5) {
    return this.drawInteger(0, 999) < probability * 1000;
  }

  pickItem(items) {
    return items[this.drawInteger(0, items.length - 1)];
  }

  pickEntry(object) {
    return this.pickItem(Object.entries(object));
  }

  /** The results of `minCount` to `maxCount` calls of `createItem`. */
  createList(minCount, maxCount, createItem) {
    return Array.from({ length: this.drawInteger(minCount, maxCount) }, (_, index) => createItem(index));
  }
}
