import {
  Garbage,
  messageOf,
  sourceOf,
  TsworkerError,
  type Courier,
  type SerializedValue,
  type ToClient,
} from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization";

/** A future is a few bytes here, so the engine sees no reason to collect one, however large its result is elsewhere. */
const dropped = new Garbage(64 * 2 ** 20, 0.05);

/** Moves one client's large values to and from the cluster, apart from its messages. */
export class LargeValues {
  downloads = 0;
  private readonly courier: Courier | undefined;
  /** What the scheduler is about to ask for, by the id of its future. */
  private readonly unsent = new Map<number, Uint8Array>();
  private onAllSent: (() => void) | undefined;

  constructor(courier: Courier | undefined) {
    this.courier = courier;
  }

  /** A future has come to hold this much in the cluster, until it is released or collected. */
  noteHeld(bytes: number): void {
    dropped.add(bytes);
  }

  /** What to send in place of the bytes. */
  offer(id: number, bytes: Uint8Array): [bytes: number] {
    this.unsent.set(id, bytes);
    return [bytes.length];
  }

  async upload({ id, key }: Extract<ToClient, { type: "upload" }>): Promise<void> {
    const { unsent } = this;
    await this.courier!.upload(
      key,
      () => unsent.has(id),
      () => Promise.resolve(sourceOf(unsent.get(id)!)),
    );
    unsent.delete(id);
    if (unsent.size === 0) this.onAllSent?.();
  }

  /** Returns a promise only if it has to wait. */
  allSent(): Promise<void> | undefined {
    return this.unsent.size === 0 ? undefined : new Promise((resolve) => (this.onAllSent = resolve));
  }

  /** Undefined if the scheduler should be asked for another source. */
  async download(
    source: Extract<ToClient, { type: "located" }>,
  ): Promise<[failed: boolean, SerializedValue] | undefined> {
    let bytes: Uint8Array | undefined;
    this.downloads += 1;
    try {
      const arrived = await this.courier!.fetch(source, (read) => read((bytes = allocate(source.bytes))));
      return arrived ? [false, bytes] : undefined;
    } catch (error) {
      return [true, serializeErrorInfo(error as TsworkerError)];
    } finally {
      this.downloads -= 1;
    }
  }

  end(): void {
    this.unsent.clear();
    this.onAllSent?.();
  }
}

function allocate(bytes: number): Uint8Array {
  try {
    return Buffer.allocUnsafeSlow(bytes);
  } catch (cause) {
    throw new TsworkerError(
      "LIMIT_EXCEEDED",
      `There is no memory here for a result of ${bytes} bytes: ${messageOf(cause)}.`,
    );
  }
}
