const PAGE_SIZE = 1024;

interface Page<T> {
  entries: (T | undefined)[];
  size: number;
}

/** A map for ids handed out in sequence. Faster than `Map`, and free of its limit of 2^24 entries. */
export class IdTable<T extends object> {
  size = 0;
  private readonly pages = new Map<number, Page<T>>();
  private recentNumber = -1;
  private recent: Page<T> | undefined;

  get(id: number): T | undefined {
    return this.pageOf(id)?.entries[id % PAGE_SIZE];
  }

  set(id: number, value: T): void {
    let page = this.pageOf(id);
    if (!page) {
      page = this.recent = { entries: new Array<T | undefined>(PAGE_SIZE).fill(undefined), size: 0 };
      this.pages.set(this.recentNumber, page);
    }
    if (!page.entries[id % PAGE_SIZE]) {
      page.size += 1;
      this.size += 1;
    }
    page.entries[id % PAGE_SIZE] = value;
  }

  /** Removes an entry and returns it. */
  take(id: number): T | undefined {
    const page = this.pageOf(id);
    const value = page?.entries[id % PAGE_SIZE];
    if (!page || !value) return undefined;
    page.entries[id % PAGE_SIZE] = undefined;
    page.size -= 1;
    this.size -= 1;
    return value;
  }

  *values(): Generator<T> {
    for (const page of [...this.pages.values()]) {
      for (const value of page.entries) if (value) yield value;
    }
  }

  private pageOf(id: number): Page<T> | undefined {
    const number = Math.floor(id / PAGE_SIZE);
    if (number !== this.recentNumber) {
      // Freed only on leaving it, or one task at a time would allocate a page each.
      if (this.recent?.size === 0) this.pages.delete(this.recentNumber);
      this.recentNumber = number;
      this.recent = this.pages.get(number);
    }
    return this.recent;
  }
}
