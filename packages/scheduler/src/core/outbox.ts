import type { ToClient, ToWorker } from "@tsworker/protocol";
import type { Command, Event, Message } from "./events.ts";
import type { PeerId, Session, Worker } from "./state.ts";

/** Gathers commands between flushes, so that each peer gets its news in as few messages as possible. */
export class Outbox {
  readonly sessionsWithResults = new Set<Session>();
  clusterMustKnow = false;
  threadsChanged = false;
  private readonly messages = new Map<PeerId, Message[]>();
  private orders: Command[] = [];

  toPeer(peer: PeerId, message: Message): void {
    const queued = this.messages.get(peer);
    if (queued) queued.push(message);
    else this.messages.set(peer, [message]);
  }

  toSession({ peer, parent, listening }: Session, message: ToClient): void {
    if (listening) this.toPeer(peer, parent ? { type: "relay", ...parent, message } : message);
  }

  toWorker(worker: Worker, message: ToWorker): void {
    if (worker.connected) this.toPeer(worker.peer, message);
  }

  /** Adds to the last message if it is of the same type. */
  idToWorker(worker: Worker, type: "cancel" | "forget", id: number): void {
    const last = this.messages.get(worker.peer)?.at(-1);
    if (last?.type === type) last.ids.push(id);
    else this.toWorker(worker, { type, ids: [id] });
  }

  remind(afterMs: number, event: Event): void {
    this.toShell({ type: "remind", afterMs, event });
  }

  toShell(command: Command): void {
    this.orders.push(command);
  }

  take(): Command[] {
    for (const session of this.sessionsWithResults) {
      for (const outcomes of session.settled.take()) this.toSession(session, { type: "settled", outcomes });
    }
    const commands = this.orders;
    for (const [peer, messages] of this.messages) commands.push({ type: "send", peer, messages });
    if (this.clusterMustKnow) commands.push({ type: "tell-cluster" });
    this.sessionsWithResults.clear();
    this.messages.clear();
    this.orders = [];
    this.clusterMustKnow = this.threadsChanged = false;
    return commands;
  }
}
