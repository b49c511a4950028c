import { randomUUID } from "node:crypto";
import type { SerializedValue } from "@tsworker/protocol";
import type { Future } from "../../future.ts";
import type { Use } from "../../submitter.ts";
import { allKnown, whenKnown, type Eventual } from "../eventual.ts";
import { payloadOf } from "../payloads.ts";
import { codeOf } from "../script-code.ts";
import { Task } from "../task.ts";
import { digestOf } from "../tree.ts";

/** Longer names are hashed, since each task of a `map` repeats the name of what they share. */
const MAX_NAME_LENGTH = 64;

/** A task fails with the error of a future that it needs. */
export class FailedDependency extends Error {
  readonly payload: SerializedValue;

  constructor(payload: SerializedValue) {
    super("A dependency has failed.");
    this.payload = payload;
  }
}

/** A scattered value may be large, and an argument of many tasks. */
const digestsOfOutcomes = new WeakMap<Future<unknown>, Eventual<string>>();

/** Each future once: first those at `places` in a value, then those that are only waited for. */
export function inKeyOrder(uses: Use[], places: Map<number, number>): Use[] {
  if (uses.length < 2) return uses;
  const placeOf = ({ future }: Use): number => places.get(future.id) ?? places.size;
  const byId = new Map<number, Use>();
  for (const use of uses) if (!byId.has(use.future.id) || use.kind !== "outcomes") byId.set(use.future.id, use);
  return [...byId.values()].sort((a, b) => placeOf(a) - placeOf(b));
}

/** The part of a key that stands for futures, once they have settled. */
export function digestOfDependencies(uses: Use[]): Eventual<string> {
  return whenKnown(allKnown(uses.map(digestOfUse)), combine);
}

/** Dependencies that are all checkpointed tasks and must all succeed. Which they are is known before their records. */
export class Lineage {
  /** Equal, within this run, exactly where the digests will be. */
  readonly name: string;
  private readonly tasks: Task[];
  private digest: Eventual<string> | undefined;

  private constructor(tasks: Task[]) {
    const name = tasks.map(({ serial }) => serial).join();
    this.name = name.length > MAX_NAME_LENGTH ? digestOf(name) : name;
    this.tasks = tasks;
  }

  static of(uses: Use[]): Lineage | undefined {
    const tasks = uses.map(({ source, kind }) => (kind === "outcomes" ? undefined : Task.of(source)));
    return tasks.every((task) => task !== undefined) ? new Lineage(tasks) : undefined;
  }

  /** The same as `digestOfDependencies`, even if the futures have been released. */
  digestAfterSuccess(): Eventual<string> {
    return (this.digest ??= whenKnown(allKnown(this.tasks.map(digestOfTask)), combine));
  }
}

function combine(digests: string[]): string {
  return digests.length > 1 ? digestOf(digests) : (digests[0] ?? "");
}

function digestOfUse(use: Use): Eventual<string> {
  const { future, source, kind } = use;
  if (future.state === "pending") return new Promise((resolve) => future.watch(() => resolve(digestOfUse(use))));
  future.session.observe(future);
  if (future.state === "rejected")
    return kind === "outcomes" ? digestOfOutcome(future) : Promise.reject(new FailedDependency(future.payload));
  const task = Task.of(source);
  return task ? digestOfTask(task) : digestOfOutcome(future);
}

/** One without a record runs again in each run, and may then leave other files behind. */
function digestOfTask(task: Task): Eventual<string> {
  return whenKnown(task.saving, () => task.digestOfRecord() ?? randomUUID());
}

/** A future that no checkpoint knows counts by its value. One that cannot be read matches no earlier one. */
function digestOfOutcome(future: Future<unknown>): Eventual<string> {
  const { state, session } = future;
  let digest = state === "fulfilled" ? digestsOfOutcomes.get(future) : undefined;
  if (digest !== undefined) return digest;
  const { lenient } = codeOf(session.registry);
  try {
    digest = whenKnown(payloadOf(future), (payload) => digestOf([state, lenient.ofValue(payload)]));
    if (digest instanceof Promise) digest = digest.catch(() => randomUUID());
  } catch {
    digest = randomUUID();
  }
  digestsOfOutcomes.set(future, digest);
  return digest;
}
