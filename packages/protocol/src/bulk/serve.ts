import type { Socket } from "node:net";
import { TsworkerError, type Fault } from "../errors.ts";
import { MAX_VALUE_BYTES } from "../limits.ts";
import { Channel, FAULT, GET, MISSING, OK, PUT, type Header } from "./channel.ts";
import type { ValueStore } from "./store.ts";

const SKIP_BYTES = 2 ** 20;

/** Answers a peer's requests for large values. Only with `onStored` does it take uploads. Any trouble closes the socket. */
export function serveValues(
  socket: Socket,
  store: ValueStore,
  stallMs: number,
  onStored?: (key: number, fault?: Fault) => void,
): void {
  const channel = new Channel(socket.setTimeout(stallMs));
  const serve = async (): Promise<void> => {
    for (;;) {
      const request = await channel.readHeader();
      const isSize = Number.isInteger(request.bytes) && request.bytes >= 0 && request.bytes <= MAX_VALUE_BYTES;
      if (request.kind === GET) await give(channel, store, request.key);
      else if (request.kind === PUT && onStored && isSize) await accept(channel, store, request, onStored);
      else return;
    }
  };
  const close = (): void => void socket.destroy();
  serve().then(close, close);
}

async function give(channel: Channel, store: ValueStore, key: number): Promise<void> {
  const source = await store.open(key).catch((error: TsworkerError) => error);
  if (!source) return channel.writeHeader({ kind: MISSING, key, bytes: 0 });
  if (source instanceof TsworkerError) return refuse(channel, key, source);
  await source.sendTo(channel.writeHeader({ kind: OK, key, bytes: source.bytes }), channel.write);
}

async function accept(
  channel: Channel,
  store: ValueStore,
  { key, bytes }: Header,
  onStored: (key: number, fault?: Fault) => void,
): Promise<void> {
  let unread = bytes;
  try {
    await store.receive(key, bytes, (target) => {
      unread -= target.length;
      return channel.read(target);
    });
  } catch (error) {
    if (!(error instanceof TsworkerError)) throw error;
    onStored(key, error);
    // The sender reads no answer until it has written all.
    for (const skipped = Buffer.allocUnsafeSlow(SKIP_BYTES); unread > 0; unread -= SKIP_BYTES)
      await channel.read(skipped.subarray(0, unread));
    return refuse(channel, key, error);
  }
  onStored(key);
  await channel.writeHeader({ kind: OK, key, bytes: 0 });
}

async function refuse(channel: Channel, key: number, { code, message }: Fault): Promise<void> {
  const text = Buffer.from(JSON.stringify({ code, message }));
  await channel.writeHeader({ kind: FAULT, key, bytes: text.length });
  await channel.write(text);
}
