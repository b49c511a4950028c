// A record is a row of whole numbers. It is written as a mask of the fields that differ from the record before, and
// then each difference as a zigzag varint. Tasks in a batch differ in the first three, and so take about four bytes.

/** Each field's place in a row. Times are in microseconds. */
export const Field = {
  id: 0,
  started: 1,
  finished: 2,
  delivered: 3,
  assigned: 4,
  ready: 5,
  submitted: 6,
  kind: 7,
  worker: 8,
  thread: 9,
  function: 10,
  /** For "submitted", how many tasks with ids in a row. */
  attempt: 11,
  /** The task that it waited for last. */
  after: 12,
  cause: 13,
  fetching: 14,
  /** For how much of its running time it waited for futures. */
  lent: 15,
  cores: 16,
} as const;
export const FIELD_COUNT = 17;

export const ABSENT = -1;

/** "running" is the start of a slow attempt, and "remade" the end of one that made a lost result again. */
export const Kind = {
  submitted: 0,
  running: 1,
  done: 2,
  failed: 3,
  cancelled: 4,
  retried: 5,
  interrupted: 6,
  remade: 7,
} as const;

const LONGEST_VARINT_BYTES = 8;
const LONGEST_RECORD_BYTES = (FIELD_COUNT + 1) * LONGEST_VARINT_BYTES;
const FIRST_BUFFER_BYTES = 64 * 1024;

/** Only a broken peer can bring a number past this, and it must not overrun the buffer. */
const LARGEST_VALUE = 2 ** 51;

export class RecordWriter {
  /** Fill this in, and call `add`. */
  readonly row = new Float64Array(FIELD_COUNT);
  count = 0;
  private readonly last = new Float64Array(FIELD_COUNT);
  private bytes = new Uint8Array(FIRST_BUFFER_BYTES);
  private length = 0;

  /** Only the first `fields` can have changed. */
  add(fields = FIELD_COUNT): void {
    const { row, last } = this;
    if (this.length + LONGEST_RECORD_BYTES > this.bytes.length) this.grow();
    let mask = 0;
    for (let field = 0; field < fields; field++) if (row[field] !== last[field]) mask |= 1 << field;
    this.write(mask);
    for (let field = 0; mask !== 0; field++, mask >>= 1) {
      if ((mask & 1) === 0) continue;
      const value = Math.abs(row[field]!) < LARGEST_VALUE ? row[field]! : ABSENT;
      const difference = value - last[field]!;
      this.write(difference < 0 ? -2 * difference - 1 : 2 * difference);
      last[field] = value;
    }
    this.count += 1;
  }

  /** The records so far, which the next `add` overwrites. Those that follow can be read without them. */
  take(): Uint8Array {
    const records = this.bytes.subarray(0, this.length);
    this.length = this.count = 0;
    this.last.fill(0);
    return records;
  }

  private write(value: number): void {
    const { bytes } = this;
    let at = this.length;
    for (; value >= 128; value = Math.floor(value / 128)) bytes[at++] = (value & 127) | 128;
    bytes[at++] = value;
    this.length = at;
  }

  private grow(): void {
    const bytes = new Uint8Array(2 * this.bytes.length);
    bytes.set(this.bytes);
    this.bytes = bytes;
  }
}

/** `visit` gets the same row each time. */
export function forEachRecord(bytes: Uint8Array, visit: (row: Readonly<Float64Array>) => void): void {
  const row = new Float64Array(FIELD_COUNT);
  let at = 0;
  const read = (): number => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes[at++] ?? 0;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
  while (at < bytes.length) {
    for (let field = 0, mask = read(); mask > 0; field++, mask >>= 1) {
      if ((mask & 1) === 0) continue;
      const zigzag = read();
      row[field]! += zigzag & 1 ? -(zigzag + 1) / 2 : zigzag / 2;
    }
    visit(row);
  }
}
