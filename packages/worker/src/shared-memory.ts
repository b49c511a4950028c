import { decodeAll, encode } from "@tsworker/protocol";

/** A power of two, so that positions can wrap around at 2^32. */
const RING_BYTES = 2 ** 20;
const HEADER_BYTES = 64;

/** The next task of the batch to start. */
const CURSOR = 0;
/** Positions in the ring: the end of what is written, of the last whole record, and of what has been read. */
const WRITTEN = 1;
const COMMITTED = 2;
const READ = 3;
/** Set while a wake-up is on its way to the main thread. */
const WAKING = 4;

/** Past the end of any batch, with room for the thread's next claim to add one. */
const CLOSED = 2 ** 30;

export function createSharedMemory(): SharedArrayBuffer {
  return new SharedArrayBuffer(HEADER_BYTES + RING_BYTES);
}

/** Large values are kept in such memory, so that they pass between threads without a copy. */
export function allocateShared(bytes: number): Uint8Array {
  return Buffer.from(new SharedArrayBuffer(bytes));
}

export function copyToSharedMemory(source: Uint8Array): Uint8Array {
  const copy = allocateShared(source.length);
  copy.set(source);
  return copy;
}

/**
 * A thread's end of the memory that it shares with its process's main thread. Through it the main thread
 * can collect results, and take back unstarted tasks, while this thread is deep in a long one.
 */
export class ThreadEnd<Record> {
  private readonly header: Int32Array;
  private readonly ring: Uint8Array;
  private readonly postWakeUp: () => void;
  private written = 0;

  constructor(memory: SharedArrayBuffer, postWakeUp: () => void) {
    this.header = new Int32Array(memory, 0, HEADER_BYTES / 4);
    this.ring = new Uint8Array(memory, HEADER_BYTES);
    this.postWakeUp = postWakeUp;
  }

  /** The index of the task that this thread may now start. It is past the batch's end if there is none. */
  claim(): number {
    return Atomics.add(this.header, CURSOR, 1);
  }

  /** Blocks while the ring is full, so a record may be of any size. */
  write(record: Record): void {
    const bytes = encode(record);
    for (let done = 0; done < bytes.length;) {
      const read = Atomics.load(this.header, READ);
      const at = this.written & (RING_BYTES - 1);
      const count = Math.min(bytes.length - done, RING_BYTES - at, RING_BYTES - ((this.written - read) | 0));
      if (count === 0) {
        this.wake();
        Atomics.wait(this.header, READ, read);
        continue;
      }
      this.ring.set(count === bytes.length ? bytes : bytes.subarray(done, done + count), at);
      done += count;
      Atomics.store(this.header, WRITTEN, (this.written = (this.written + count) | 0));
    }
    Atomics.store(this.header, COMMITTED, this.written);
  }

  /** Has the main thread read now, rather than at the end of the batch. */
  wake(): void {
    if (Atomics.exchange(this.header, WAKING, 1) === 0) this.postWakeUp();
  }
}

/** The main thread's end. */
export class MainEnd<Record> {
  private readonly header: Int32Array;
  private readonly ring: Uint8Array;
  private read = 0;
  private committed = 0;
  /** What has been read of records that are not whole yet. */
  private pieces: Uint8Array[] = [];
  private claimedBeforeClose = 0;

  constructor(memory: SharedArrayBuffer) {
    this.header = new Int32Array(memory, 0, HEADER_BYTES / 4);
    this.ring = new Uint8Array(memory, HEADER_BYTES);
  }

  get hasNews(): boolean {
    return Atomics.load(this.header, COMMITTED) !== this.committed;
  }

  /** Call only once the previous batch has ended. */
  openBatch(): void {
    Atomics.store(this.header, CURSOR, 0);
  }

  /** Takes back the unstarted rest of the batch in one atomic step, and says where that rest begins. */
  closeBatch(): number {
    const cursor = Atomics.exchange(this.header, CURSOR, CLOSED);
    return cursor < CLOSED ? (this.claimedBeforeClose = cursor) : this.claimedBeforeClose;
  }

  drain(): Record[] {
    Atomics.store(this.header, WAKING, 0);
    const committed = Atomics.load(this.header, COMMITTED);
    const written = Atomics.load(this.header, WRITTEN);
    while (this.read !== written) {
      const at = this.read & (RING_BYTES - 1);
      const count = Math.min((written - this.read) | 0, RING_BYTES - at);
      this.pieces.push(Buffer.from(this.ring.subarray(at, at + count)));
      this.read = (this.read + count) | 0;
    }
    Atomics.store(this.header, READ, written);
    Atomics.notify(this.header, READ);
    if (committed === this.committed) return [];
    this.committed = committed;
    const bytes = this.pieces.length === 1 ? this.pieces[0]! : Buffer.concat(this.pieces);
    const whole = bytes.length - ((written - committed) | 0);
    this.pieces = whole < bytes.length ? [bytes.subarray(whole)] : [];
    return decodeAll(bytes.subarray(0, whole)) as Record[];
  }
}
