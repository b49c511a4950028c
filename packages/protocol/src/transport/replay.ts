import { BATCH_BYTES } from "../limits.ts";

/** A receipt goes out after this many frames or `BATCH_BYTES`, so that the sender keeps little. */
const FRAMES_PER_RECEIPT = 64;

/** Counts a link's frames both ways, and keeps those that the other side has not confirmed, for a new socket. */
export class Replay {
  readonly unconfirmed: Buffer[] = [];
  private confirmed = 0;
  private received = 0;
  private sinceReceipt = { frames: 0, bytes: 0 };

  /** True if a receipt is due. */
  countReceived(frame: Buffer): boolean {
    this.received += 1;
    return ++this.sinceReceipt.frames >= FRAMES_PER_RECEIPT || (this.sinceReceipt.bytes += frame.length) >= BATCH_BYTES;
  }

  receipt(): string {
    this.sinceReceipt = { frames: 0, bytes: 0 };
    return String(this.received);
  }

  /** False if the receipt cannot be true. */
  confirm(receipt: Buffer): boolean {
    const more = Number(receipt.toString()) - this.confirmed;
    if (!Number.isInteger(more) || more < 0 || more > this.unconfirmed.length) return false;
    this.confirmed += more;
    this.unconfirmed.splice(0, more);
    return true;
  }
}
