import { describeAmounts, describeJobs, Ledger, printable } from "@tsworker/protocol";
import { isEmpty, roomBesideActors, suspectsAdmit } from "./capacity.ts";
import { headOf } from "./lanes.ts";
import type { Session, State, Task } from "./state.ts";
import { hasTimeFor } from "./timing.ts";

/** The checks of a wait at which its client is told: not at once, since jobs take a while, and then ever more rarely. */
const CHECKS_TOLD = [3, 15, 60, 240];
const LATER_CHECKS_TOLD = 720;

/** Tells each client whose tasks are stuck in the queue why. The shell calls for this at regular times. */
export function explainWaits(state: State): void {
  const stuck = new Map<Session, string>();
  for (const lane of state.lanes) {
    const head = headOf(lane);
    const why = head && !stuck.has(head.call.session.root) && whyStuck(state, head);
    if (why)
      stuck.set(head.call.session.root, `tsworker: task ${printable(head.call.name)} is still waiting, since ${why}\n`);
  }
  for (const client of state.clients.values()) {
    const text = stuck.get(client);
    client.stuckChecks = text ? client.stuckChecks + 1 : 0;
    const isDue = CHECKS_TOLD.includes(client.stuckChecks) || client.stuckChecks % LATER_CHECKS_TOLD === 0;
    if (text && isDue) state.outbox.toSession(client, { type: "output", stream: "stderr", text });
  }
}

/** Why none of the present workers can get to a lane's tasks, if that is so. */
export function whyStuck(state: State, task: Task): string | undefined {
  const { pool, policy, session } = task.call;
  const { reserves } = policy;
  const connected = [...state.workers.values()].filter(
    (worker) => worker.pool === pool && (!worker.draining || session.depth > 0),
  );
  if (connected.length === 0)
    return `no worker${pool && ` of the pool "${pool}"`} is connected. ${describeJobs(state.jobs, state.obstacle)}`;
  const usable = connected.filter((worker) => hasTimeFor(state, worker, task));
  if (usable.length === 0)
    return `no worker has enough of its walltime left. ${describeJobs(state.jobs, state.obstacle)}`;
  if (!usable.some((worker) => suspectsAdmit(worker, task) && (!task.history?.suspect || isEmpty(worker))))
    return "tasks that were running at a crash need a worker to themselves, to show which of them caused it.";
  if (usable.some((worker) => roomBesideActors(worker).covers(reserves))) return undefined;
  return usable.some(({ info }) => new Ledger(info.offer).covers(reserves))
    ? "actors hold the threads that it needs. Dispose of one, or add workers."
    : `no connected worker offers ${describeAmounts(reserves)}.`;
}
