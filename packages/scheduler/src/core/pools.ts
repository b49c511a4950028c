import { describeAmounts, formatDuration, Ledger, type Amounts, type Fault } from "@tsworker/protocol";
import { serializeErrorInfo } from "@tsworker/serialization/values";
import { settle } from "./graph.ts";
import { headOf } from "./lanes.ts";
import type { Call, State } from "./state.ts";

/** A kind of job that the cluster can start. The main one has no name, and comes first. */
export interface Pool {
  name: string;
  /** Those of the workers in one job. */
  offers: Amounts[];
  /** How long a job can work, if that is known. */
  lifeMs: number | undefined;
  /** Its jobs follow the work, so long tasks go to few of them, and the others can be given up. */
  packs: boolean;
}

/** Gives a call the pool that it names, or else the first that can run it. Returns why there is none. */
export function choosePool({ pools, workers }: State, call: Call): Fault | undefined {
  const { pool: named, reserves, expectedMs = 0 } = call.policy;
  call.pool = named ?? "";
  // A scheduler without a cluster may be joined by any kind of worker.
  if (pools.length === 0) return undefined;
  const candidates = pools.filter(({ name }) => name === (named ?? name));
  const covers = (offer: Amounts): boolean => new Ledger(offer).covers(reserves);
  const largeEnough = candidates.filter(({ offers }) => offers.some(covers));
  const chosen = largeEnough.find(({ lifeMs = Infinity }) => expectedMs <= lifeMs);
  if (chosen) return void (call.pool = chosen.name);
  if (largeEnough.length > 0)
    return tooLong(
      call,
      `is expected to take ${formatDuration(expectedMs)}`,
      Math.max(...largeEnough.map(({ lifeMs }) => lifeMs!)),
    );
  // One that was started by hand.
  if (workers.values().some((worker) => worker.pool === call.pool && covers(worker.info.offer))) return undefined;

  const names = pools.flatMap(({ name }) => (name ? `"${name}"` : []));
  const offered = [...new Set(candidates.flatMap(({ offers }) => offers.map(describeAmounts)))].join("; or ");
  const problem =
    candidates.length === 0
      ? `names the pool "${named}", but the cluster has ${names.join(", ") || "none"}`
      : `reserves ${describeAmounts(reserves)}, but a worker of ${named ? `the pool "${named}"` : "this cluster"} offers ${offered}. Reserve less, or ask for larger jobs or fewer processes`;
  return { code: "UNSATISFIABLE", message: `Task ${call.name} ${problem}.` };
}

export function tooLong({ name }: Call, what: string, lifeMs: number): Fault {
  const message = `Task ${name} ${what}, but a job can work for only ${formatDuration(lifeMs)}. Split the task, or ask for a longer walltime.`;
  return { code: "UNSATISFIABLE", message };
}

/** For a pool that can get no job. Tasks that still wait for an input fail with that input, or in their turn. */
export function failQueued(state: State, pool: string, fault: Fault): void {
  const error = serializeErrorInfo(fault);
  for (const lane of [...state.lanes]) {
    if (headOf(lane)?.call.pool !== pool) continue;
    for (const task of lane.tasks.toArray()) if (task.state === "queued") settle(state, task, true, error);
  }
}
