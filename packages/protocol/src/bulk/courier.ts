import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import Denque from "denque";
import { TsworkerError, type Fault } from "../errors.ts";
import type { Route } from "../messages.ts";
import type { ConnectionInfo } from "../transport/connection-file.ts";
import { connectSecurely } from "../transport/secure.ts";
import { HANDSHAKE_TIMEOUT_MS } from "../transport/settings.ts";
import { Channel, FAULT, GET, OK, PUT, type Header, type Read } from "./channel.ts";
import type { Source } from "./store.ts";

/** So that one huge value holds up no other, and a thousand small ones open no thousand sockets. */
const CHANNELS_PER_ROUTE = 4;
const IDLE_MS = 5000;

/** Firewalls drop in silence, and there is always the way through the scheduler. */
const PEER_ANSWER_MS = 3000;

const RETRY_MS = 500;

/** All that it takes to move large values to and from one cluster. */
export interface CourierSettings {
  scheduler: Route;
  secret: string;
  stallMs: number;
}

export function courierSettings({ secret, heartbeatTimeoutMs }: ConnectionInfo, scheduler: Route): CourierSettings {
  return { scheduler, secret, stallMs: heartbeatTimeoutMs };
}

interface Pool {
  idle: Set<Channel>;
  inUse: number;
  waiting: Denque<{ resolve(): void; reject(error: unknown): void }>;
}

/** Fetches large values from workers and the scheduler, and uploads them. Its sockets never keep a process running. */
export class Courier {
  private readonly settings: CourierSettings;
  private readonly pools = new Map<string, Pool>();

  constructor(settings: CourierSettings) {
    this.settings = settings;
  }

  /** False if it is worth asking the scheduler for another source. Rejects with a `TsworkerError` if not. */
  fetch(
    { key, bytes, from }: { key: number; bytes: number; from?: { route: Route } | undefined },
    receive: (read: Read) => Promise<void>,
  ): Promise<boolean> {
    return this.attempt(from?.route, async (channel) => {
      await channel.writeHeader({ kind: GET, key, bytes: 0 });
      const answer = await channel.readHeader();
      if (answer.kind === FAULT && !from) throw await faultIn(channel, answer);
      if (answer.kind !== OK || answer.bytes !== bytes) throw new Error("It does not have the value.");
      await receive(channel.read);
    });
  }

  /** Tries until the scheduler has answered, or the value is no longer wanted. A refusal is the scheduler's to pass on. */
  async upload(key: number, isWanted: () => boolean, open: () => Promise<Source | undefined>): Promise<void> {
    const send = async (channel: Channel): Promise<void> => {
      const source = isWanted() && (await open());
      if (!source) return;
      await source.sendTo(channel.writeHeader({ kind: PUT, key, bytes: source.bytes }), channel.write);
      const answer = await channel.readHeader();
      if (answer.kind === FAULT) await faultIn(channel, answer);
    };
    while (isWanted() && !(await this.attempt(undefined, send)));
  }

  /** False if the link failed. A way to the scheduler is worth waiting for, since the link for messages has the deadline. */
  private async attempt(peer: Route | undefined, work: (channel: Channel) => Promise<void>): Promise<boolean> {
    const name = JSON.stringify(peer ?? "scheduler");
    const pool = this.pools.getOrInsertComputed(name, () => ({
      idle: new Set<Channel>(),
      inUse: 0,
      waiting: new Denque(),
    }));
    try {
      if (pool.inUse < CHANNELS_PER_ROUTE) pool.inUse += 1;
      else await new Promise<void>((resolve, reject) => pool.waiting.push({ resolve, reject }));
      await this.onChannel(name, pool, peer, work);
      return true;
    } catch (error) {
      if (error instanceof TsworkerError) throw error;
      if (!peer) await delay(RETRY_MS, undefined, { ref: false });
      return false;
    }
  }

  private async onChannel(
    name: string,
    pool: Pool,
    peer: Route | undefined,
    work: (channel: Channel) => Promise<void>,
  ): Promise<void> {
    const forgetIfUnused = (): boolean =>
      pool.inUse + pool.idle.size === 0 && this.pools.get(name) === pool && this.pools.delete(name);
    let channel = [...pool.idle].find(({ socket }) => !socket.destroyed);
    try {
      if (channel) pool.idle.delete(channel);
      else {
        const opened = (channel = this.open(peer));
        opened.socket.once("close", () => pool.idle.delete(opened) && forgetIfUnused());
        await once(opened.socket, "secureConnect");
      }
      channel.socket.setTimeout(this.settings.stallMs);
      await work(channel);
      // Well before the other side would close it, so that a request never meets a closing socket.
      channel.socket.setTimeout(Math.min(IDLE_MS, this.settings.stallMs / 2));
      pool.idle.add(channel);
    } catch (error) {
      // Each would otherwise wait out a timeout of its own.
      const isLinkDown = channel?.socket.destroyed && peer;
      if (isLinkDown) for (let waiter; (waiter = pool.waiting.shift());) waiter.reject(error);
      channel?.socket.destroy();
      throw error;
    } finally {
      const next = pool.waiting.shift();
      if (next) next.resolve();
      else pool.inUse -= 1;
      forgetIfUnused();
    }
  }

  private open(peer: Route | undefined): Channel {
    const { scheduler, secret } = this.settings;
    return new Channel((onread) =>
      connectSecurely(peer ?? scheduler, secret, onread)
        .setTimeout(peer ? PEER_ANSWER_MS : HANDSHAKE_TIMEOUT_MS)
        .unref(),
    );
  }
}

async function faultIn(channel: Channel, { bytes }: Header): Promise<TsworkerError> {
  const text = Buffer.alloc(bytes);
  await channel.read(text);
  const { code, message } = JSON.parse(text.toString()) as Fault;
  return new TsworkerError(code, message);
}
