/** A `Map` refuses more than twice as many. */
const ENTRIES_PER_MAP = 2 ** 23;

/** A map for keys without number, as a long `stream` has. */
export class BigMap<Key, Value> {
  /** Items are often 0, 1, 2 and so on, and an array finds those several times sooner. */
  private readonly byIndex: Value[] = [];
  private readonly full: Map<Key, Value>[] = [];
  private latest = new Map<Key, Value>();

  get(key: Key): Value | undefined {
    if (isIndex(key)) return this.byIndex[key];
    let value = this.latest.get(key);
    for (let index = this.full.length - 1; value === undefined && index >= 0; index--)
      value = this.full[index]!.get(key);
    return value;
  }

  set(key: Key, value: Value): void {
    if (isIndex(key)) return void (this.byIndex[key] = value);
    if (this.latest.set(key, value).size < ENTRIES_PER_MAP) return;
    this.full.push(this.latest);
    this.latest = new Map();
  }
}

function isIndex(key: unknown): key is number {
  return typeof key === "number" && key >= 0 && key < ENTRIES_PER_MAP && Number.isInteger(key);
}
