import type { Socket } from "node:net";
import * as v from "valibot";
import type { WebSocket } from "ws";
import { messageOf } from "../errors.ts";
import { BATCH_BYTES } from "../limits.ts";
import { decodeAll, encode } from "../msgpack.ts";
import { formatDuration } from "../units.ts";
import { Replay } from "./replay.ts";

/** Heartbeats sent, and silent checks allowed, within one timeout. */
const BEATS_PER_TIMEOUT = 8;

/** TCP waits ever longer between its tries, so after this many silent checks a new socket gets through sooner. */
const CHECKS_UNTIL_REDIAL = 3;

/** How long `end` waits for the other side before it cuts the socket. */
const END_GRACE_MS = 1000;

/** The code of a WebSocket that ended without a goodbye. */
const CUT = 1006;

export interface Ending {
  reason: string;
  /** The peer sent nothing for a whole heartbeat timeout. */
  silent: boolean;
}

/**
 * An authenticated link that carries messages. Whatever goes wrong on it closes it, and nothing else.
 * Over a network it outlives its socket: given a new one in time, it goes on with no message lost or repeated.
 */
export class Connection<Outgoing> {
  private readonly closing = Promise.withResolvers<Ending>();
  readonly closed = this.closing.promise;
  /** Called when the link loses its socket, and when it has a new one. */
  onLink = (_isUp: boolean): void => undefined;
  /** Set on the side that dialled. It is to call `resume`, or `drop`. */
  redial: (() => void) | undefined;
  private webSocket: WebSocket | undefined;
  private socket: Socket;
  /** A Unix socket closes only when its process does. */
  private readonly replay: Replay | undefined;
  /** False on a new socket, until the other side has said what it got on the last. */
  private isInStep = true;
  private ending: Ending | undefined;
  private onMessage: ((message: unknown) => void) | undefined;
  private afterFrame: (() => void) | undefined;
  private readonly early: unknown[] = [];
  private heartbeat: NodeJS.Timeout | undefined;
  private keepsAlive = true;

  constructor(webSocket: WebSocket, socket: Socket) {
    this.socket = socket;
    this.replay = socket.remoteAddress === undefined ? undefined : new Replay();
    this.attach(webSocket);
  }

  get isOver(): boolean {
    return this.ending !== undefined;
  }

  get isDown(): boolean {
    return this.webSocket === undefined;
  }

  /** This side's address, unless the link is a Unix socket. */
  get localAddress(): string | undefined {
    return this.socket.localAddress;
  }

  /**
   * Passes on each message that fits `schema`, beginning with those that arrived before this call.
   * `afterFrame` follows each group of messages that arrived together.
   */
  receive<Incoming>(
    schema: v.GenericSchema<unknown, Incoming>,
    handle: (message: Incoming) => void,
    afterFrame?: () => void,
  ): void {
    this.afterFrame = afterFrame;
    this.onMessage = (message) => {
      if (v.is(schema, message)) handle(message as Incoming);
      else this.drop("it sent a malformed message");
    };
    for (const message of this.early.splice(0)) this.onMessage(message);
    afterFrame?.();
  }

  send(messages: Outgoing[]): void {
    if (this.ending) return;
    // Small messages share a frame, since a frame costs far more than a message.
    let frame: Buffer[] = [];
    let frameBytes = 0;
    for (const message of messages) {
      const bytes = encode(message);
      if (frameBytes + bytes.length > BATCH_BYTES) {
        this.sendFrame(frame);
        [frame, frameBytes] = [[], 0];
      }
      frame.push(bytes);
      frameBytes += bytes.length;
    }
    this.sendFrame(frame);
  }

  /** Sends heartbeats, and ends the link after `timeoutMs` without a socket or, with `dropIfSilent`, without a byte. */
  beat(timeoutMs: number, { dropIfSilent }: { dropIfSilent: boolean }): void {
    let [socket, bytesRead] = [this.socket, -1];
    // Counting checks rather than time keeps a pause on this side from being blamed on the peer.
    let silentChecks = 0;
    const check = (): void => {
      const isSilent = this.socket === socket && socket.bytesRead === bytesRead;
      silentChecks = !this.webSocket || (dropIfSilent && isSilent) ? silentChecks + 1 : 0;
      [socket, bytesRead] = [this.socket, this.socket.bytesRead];
      if (silentChecks >= BEATS_PER_TIMEOUT)
        this.drop(`it was silent for the heartbeatTimeout of ${formatDuration(timeoutMs)}`, true);
      else if (silentChecks === CHECKS_UNTIL_REDIAL && this.redial && this.replay) this.webSocket?.terminate();
      else if (this.webSocket?.bufferedAmount === 0) this.sendReceipt();
    };
    this.heartbeat = setInterval(check, timeoutMs / BEATS_PER_TIMEOUT).unref();
    void this.closed.then(() => clearInterval(this.heartbeat));
  }

  /** Whether this connection keeps the process running. */
  keepAlive(keep: boolean): void {
    this.keepsAlive = keep;
    const handle = this.webSocket ? this.socket : this.heartbeat;
    if (keep) handle?.ref();
    else handle?.unref();
  }

  /** Goes on over a new socket, whether or not this side has noticed that the last one failed. */
  resume(webSocket: WebSocket, socket: Socket): void {
    if (this.ending || !this.replay) return webSocket.on("error", () => undefined).terminate();
    this.webSocket?.terminate();
    this.socket = socket;
    this.isInStep = false;
    this.attach(webSocket);
    this.heartbeat?.unref();
    this.keepAlive(this.keepsAlive);
    this.sendReceipt();
    this.onLink(true);
  }

  /** Closes once what was sent is on its way. */
  async end(): Promise<void> {
    const reason = "this side closed it";
    if (!this.webSocket) return this.drop(reason);
    this.ending ??= { reason, silent: false };
    this.webSocket.close();
    const timer = setTimeout(() => this.drop(reason), END_GRACE_MS);
    await this.closed;
    clearTimeout(timer);
  }

  drop(reason: string, silent = false): void {
    this.ending ??= { reason, silent };
    if (this.webSocket) this.webSocket.terminate();
    else this.closing.resolve(this.ending);
  }

  private attach(webSocket: WebSocket): void {
    this.webSocket = webSocket;
    const isCurrent = (): boolean => this.webSocket === webSocket;
    webSocket
      .on("error", (error) => isCurrent() && this.drop(error.message))
      .on("message", (frame: Buffer) => isCurrent() && this.onFrame(frame))
      .on("pong", (receipt) => isCurrent() && this.onReceipt(receipt))
      .once("close", (code) => isCurrent() && this.onClose(code));
  }

  private onClose(code: number): void {
    this.webSocket = undefined;
    if (this.ending || code !== CUT || !this.replay) return this.drop("the other side closed it");
    this.keepAlive(this.keepsAlive);
    this.onLink(false);
    this.redial?.();
  }

  private sendReceipt(): void {
    this.webSocket?.pong(this.replay?.receipt());
  }

  private onReceipt(receipt: Buffer): void {
    if (!this.replay) return;
    if (!this.replay.confirm(receipt)) return this.drop("it sent a malformed receipt");
    if (!this.isInStep) for (const frame of this.replay.unconfirmed) this.webSocket!.send(frame);
    this.isInStep = true;
  }

  private sendFrame(parts: Buffer[]): void {
    if (parts.length === 0) return;
    const frame = parts.length === 1 ? parts[0]! : Buffer.concat(parts);
    this.replay?.unconfirmed.push(frame);
    if (this.isInStep) this.webSocket?.send(frame);
  }

  private onFrame(frame: Buffer): void {
    if (this.replay?.countReceived(frame)) this.sendReceipt();
    let messages;
    try {
      messages = decodeAll(frame);
    } catch (error) {
      return this.drop(`it sent a garbled message (${messageOf(error)})`);
    }
    for (const message of messages) {
      if (this.ending) return;
      if (this.onMessage) this.onMessage(message);
      else this.early.push(message);
    }
    this.afterFrame?.();
  }
}
