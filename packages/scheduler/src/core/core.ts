import type { Hello } from "@tsworker/protocol";
import { closeSession, onClientMessage, openSession } from "./clients.ts";
import {
  addSupervisor,
  buryWorker,
  disconnectWorker,
  dismissLeavers,
  loseSupervisor,
  onJobs,
  onLink,
  onSupervisorMessage,
} from "./departures.ts";
import type { Command, Event } from "./events.ts";
import { enqueue } from "./lanes.ts";
import { place } from "./placement.ts";
import { failQueued } from "./pools.ts";
import { review } from "./review.ts";
import type { PeerId, State } from "./state.ts";
import { forgiveFailures, onStored } from "./transfers.ts";
import { explainWaits } from "./waits.ts";
import { addWorker, onWorkerMessage } from "./workers.ts";

/** Applies one event. It reads no clock and does no I/O: what follows from it comes out of `flush`. */
export function handle(state: State, event: Event): void {
  apply(state, event);
  catchUp(state);
}

/** Places what can be placed, and returns the commands from all events since the last flush. */
export function flush(state: State): Command[] {
  const { outbox } = state;
  // Placing a task may show that an input has to be made again, which is one more task to place.
  do place(state);
  while (catchUp(state) || state.changedWorkers.size > 0);
  dismissLeavers(state);
  if (outbox.threadsChanged) {
    for (const session of state.sessions) outbox.toSession(session, { type: "threads", count: state.threads });
  }
  return outbox.take();
}

/** Works off what would otherwise be recursion of any depth. False if there was nothing. */
function catchUp(state: State): boolean {
  const { closing, changedValues } = state;
  if (closing.length + changedValues.size === 0) return false;
  while (closing.length + changedValues.size > 0) {
    for (let session; (session = closing.pop());) closeSession(state, session);
    for (const value of changedValues) {
      changedValues.delete(value);
      review(state, value);
    }
  }
  return true;
}

function apply(state: State, event: Event): void {
  switch (event.type) {
    case "client-message": {
      const session = state.clients.get(event.peer);
      return session && state.sessions.has(session) ? onClientMessage(state, session, event.message) : undefined;
    }
    case "worker-message": {
      const worker = state.workers.get(event.peer);
      return worker && onWorkerMessage(state, worker, event.message);
    }
    case "joined":
      return join(state, event.peer, event.hello);
    case "left":
      return leave(state, event);
    case "link":
      return onLink(state, event.peer, event.isUp);
    case "stored":
      return onStored(state, event.key, event.fault);
    case "supervisor-message":
      return onSupervisorMessage(state, event.message);
    case "exit-unexplained": {
      const worker = state.workersById.get(event.workerId);
      return worker && buryWorker(state, worker);
    }
    case "retry-due": {
      const task = state.delayed.get(event.id);
      state.delayed.delete(event.id);
      return task && enqueue(state, task, "front");
    }
    case "check-waits":
      forgiveFailures(state);
      return explainWaits(state);
    case "tick":
      state.nowMs = event.nowMs;
      return;
    case "pools":
      state.pools = event.pools;
      return;
    case "decisions":
      state.decisions = event.decisions;
      return;
    case "jobs":
      state.obstacle = event.obstacle;
      return onJobs(state, event.jobs);
    case "fail-queued":
      return failQueued(state, event.pool, event.fault);
  }
}

function join(state: State, peer: PeerId, hello: Hello): void {
  if (hello.type === "client") state.clients.set(peer, openSession(state, peer));
  else if (hello.type === "supervisor") addSupervisor(state, peer, hello.supervisorId);
  else addWorker(state, peer, hello);
}

function leave(state: State, { peer, reason, silent }: Extract<Event, { type: "left" }>): void {
  const session = state.clients.get(peer);
  const worker = state.workers.get(peer);
  if (session) {
    state.clients.delete(peer);
    state.closing.push(session);
  } else if (worker) disconnectWorker(state, worker, reason, silent);
  else loseSupervisor(state, peer);
}
