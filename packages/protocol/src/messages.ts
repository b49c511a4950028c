import * as v from "valibot";
import { ERROR_CODES } from "./errors.ts";
import { ContextChanges, ExecutionContext } from "./execution-context.ts";
import { isSerializedValue, type Carried, type SerializedValue } from "./payload.ts";

/** Raised whenever a message or the value format changes. Peers with different numbers refuse each other. */
export const PROTOCOL_VERSION = 5;

// Batches travel as columns, and one plain loop checks a column many times faster than a schema does.
const column = <T>(test: (item: unknown) => boolean) =>
  v.custom<T[]>((items) => Array.isArray(items) && items.every(test));
const isId = (item: unknown): boolean => Number.isSafeInteger(item) && (item as number) >= 0;

const Id = v.custom<number>(isId);
const Ids = column<number>(isId);
const Value = v.custom<SerializedValue>(isSerializedValue);
const isCarried = (item: unknown): boolean =>
  isSerializedValue(item) || (Array.isArray(item) && item.length === 1 && isId(item[0]));
const Values = column<Carried>(isCarried);
const Bytes = v.custom<Uint8Array>((item) => item instanceof Uint8Array);
const message = <const Type extends string, Fields extends v.ObjectEntries>(type: Type, fields: Fields) =>
  v.object({ type: v.literal(type), ...fields });

/** As `v.variant`, which is slower, since it makes an issue for each type that a message is not. */
function oneOf<const Option extends v.GenericSchema & { entries: { type: { literal: string } } }>(options: Option[]) {
  const byType = new Map<unknown, v.GenericSchema>(options.map((option) => [option.entries.type.literal, option]));
  return v.custom<v.InferOutput<Option>>((input) =>
    v.is(byType.get((input as { type?: unknown } | null)?.type) ?? v.never(), input),
  );
}

const Amounts = v.object({
  cores: v.pipe(Id, v.minValue(1)),
  memoryBytes: Id,
  gpus: Id,
  resources: v.array(v.tuple([v.string(), Id])),
});
/** What a worker offers or a task reserves. */
export type Amounts = v.InferOutput<typeof Amounts>;

const Fault = v.object({ code: v.picklist(ERROR_CODES), message: v.string() });

const Route = v.union([
  v.object({ path: v.string() }),
  v.object({ host: v.string(), port: v.pipe(Id, v.maxValue(65_535)) }),
]);
/** Where a scheduler or a worker listens. */
export type Route = v.InferOutput<typeof Route>;

/** Where a large value is to be had: from a worker, or else from the scheduler. */
const sourceFields = { key: Id, bytes: Id, from: v.optional(v.object({ workerId: v.string(), route: Route })) };

const Outcomes = v.pipe(
  v.object({ ids: Ids, failed: column<boolean>((item) => typeof item === "boolean"), values: Values }),
  v.check(({ ids, failed, values }) => failed.length === ids.length && values.length === ids.length),
);
/** For each id, a result or, where `failed`, what was thrown. A large result is only its size, as `[bytes]`. */
export type Outcomes = v.InferOutput<typeof Outcomes>;

const Time = v.custom<number>(Number.isFinite);
const Runs = v.object({ thread: Id, startUs: Time, runningUs: Ids });
/** The tasks of a batch of outcomes ran back to back, from `startUs` on their worker's clock. */
export type Runs = v.InferOutput<typeof Runs>;

const Vitals = message("vitals", {
  clockMs: Time,
  /** Since the process began, as is `spilledBytes`. */
  cpuMs: Time,
  spilledBytes: Id,
  memoryBytes: Id,
  /** Tasks that have turned out to be slow since the last of these messages. */
  slow: v.array(v.object({ id: Id, thread: Id, startMs: Time })),
});
export type Vitals = v.InferOutput<typeof Vitals>;

const Needs = v.object({ values: Ids, outcomes: Ids, after: Ids });
/** Futures to wait for. A failure among `values` or `after` is passed on; one among `outcomes` is an input. */
export type Needs = v.InferOutput<typeof Needs>;

const TaskPolicy = v.object({
  reserves: Amounts,
  priority: v.number(),
  retries: Id,
  timeoutMs: v.optional(v.number()),
  expectedMs: v.optional(v.number()),
  rerun: v.boolean(),
  pool: v.optional(v.string()),
  actor: v.optional(v.object({ restart: v.boolean() })),
});
export type TaskPolicy = v.InferOutput<typeof TaskPolicy>;

const callFields = {
  id: Id,
  name: v.string(),
  /** Equal for functions with the same source, which therefore share one estimate of their running time. */
  functionKey: v.string(),
  /** The function and the arguments that all its tasks share. Only threads decode it. If large, it is `[id]` of an input. */
  body: v.union([Bytes, v.tuple([Id])]),
  policy: TaskPolicy,
  /** Absent if the call runs in the base context. It is outside `body`, from which checkpoint keys are derived. */
  contextChanges: v.optional(ContextChanges),
};

/** A future's id, whether it failed, and its value: in place, or else by the key under which the worker has it. */
const Input = v.tuple([Id, v.boolean(), v.union([Value, v.tuple([Id])])]);
export type Input = v.InferOutput<typeof Input>;

/** `client` is the script that the call belongs to, also by way of subtasks. */
const AssignedCall = v.object({ ...callFields, client: Id, inputs: v.array(Input) });
export type AssignedCall = v.InferOutput<typeof AssignedCall>;

/** In place of an input that the task just before has yet to make: the future's id, and that task's. */
export type AwaitedInput = [id: number, failed: null, leader: number];

export function awaitedIn(inputs: (Input | AwaitedInput)[] | null | undefined): AwaitedInput | undefined {
  return inputs?.find((input) => input[1] === null);
}

const Assignments = v.object({
  ids: Ids,
  calls: Ids,
  args: Values,
  attempts: Ids,
  inputs: column<(Input | AwaitedInput)[] | null>((item) => item === null || Array.isArray(item)),
});
export type Assignments = v.InferOutput<typeof Assignments>;

const Status = v.object({
  jobs: v.array(
    v.object({ id: v.string(), state: v.picklist(["pending", "running", "draining", "ended"]), reason: v.string() }),
  ),
  workers: v.array(
    v.object({ id: v.string(), jobId: v.string(), host: v.string(), pid: Id, threads: Id, memoryBytes: Id }),
  ),
  tasks: v.object({ waiting: Id, queued: Id, running: Id, done: Id, failed: Id }),
  scaling: v.array(v.object({ pool: v.string(), minJobs: Id, maxJobs: Id, jobs: Id, workers: Id, reason: v.string() })),
  notices: v.array(v.string()),
});

/** A snapshot of a cluster. */
export interface Status {
  /** `reason` is the batch system's word for why a job waits or ended, and is empty if there is none. */
  jobs: { id: string; state: "pending" | "running" | "draining" | "ended"; reason: string }[];
  workers: { id: string; jobId: string; host: string; pid: number; threads: number; memoryBytes: number }[];
  /** `waiting` tasks lack an input; `queued` ones lack a thread. */
  tasks: { waiting: number; queued: number; running: number; done: number; failed: number };
  /** The latest decision for each pool: how many jobs to keep, and why. The main pool's name is empty. */
  scaling: { pool: string; minJobs: number; maxJobs: number; jobs: number; workers: number; reason: string }[];
  /** The latest warnings about jobs and the batch system, oldest first. */
  notices: string[];
}

const fetchedCode = { key: v.string(), bytes: v.optional(Bytes) };
const outputFields = { stream: v.picklist(["stdout", "stderr"]), text: v.string() };

export const FromClient = oneOf([
  message("submit", {
    tasks: v.pipe(
      v.object({
        ids: Ids,
        calls: Ids,
        /** Large ones are `[id]` of an input. */
        args: Values,
        needs: column<Needs | null>((item) => item === null || v.is(Needs, item)),
      }),
      v.check(({ ids, calls, args, needs }) => [calls, args, needs].every(({ length }) => length === ids.length)),
    ),
  }),
  /** Lets go of calls and futures. This cancels a future that has not settled. */
  message("release", { ids: Ids }),
  message("call", { ...callFields, needs: v.nullable(Needs) }),
  /** A script's base context, sent before its first call. */
  message("context", { context: ExecutionContext }),
  message("put", { outcomes: Outcomes }),
  /** A future that the client will settle itself, by a later "put". */
  message("expect", { id: Id }),
  /** Settles an expected future with the outcome of a settled one. */
  message("forward", { id: Id, source: Id }),
  /** Asks where a large result is. `missed` is a worker that did not deliver it. */
  message("locate", { id: Id, missed: v.optional(v.string()) }),
  /** How many more tasks of a call it would submit if there were workers for them. */
  message("upcoming", { call: Id, count: Id }),
  message("code", { key: v.string(), bytes: Bytes }),
  message("fetch-code", { key: v.string() }),
  message("status", {}),
  /** For whatever hosts the scheduler, such as a cluster. The answer has the same `id`. */
  message("ask", { id: Id, service: v.string(), argument: v.optional(v.unknown()) }),
]);
export type FromClient = v.InferOutput<typeof FromClient>;

export const ToClient = oneOf([
  message("settled", { outcomes: Outcomes }),
  message("located", { id: Id, ...sourceFields }),
  /** Answers "locate" for a result that was lost, and came out small or failed when it was made again. */
  message("replaced", { id: Id, failed: v.boolean(), value: Value }),
  /** These results are being made again, and may come out otherwise than before. */
  message("lost", { ids: Ids }),
  /** Asks for the bytes of a large "put". */
  message("upload", { id: Id, key: Id }),
  message("output", outputFields),
  /** A subtask failed after its parent had returned. */
  message("unseen-failure", { name: v.string(), error: Value }),
  message("code", fetchedCode),
  /** The scheduler is ending on purpose. */
  message("closing", {}),
  message("threads", { count: Id }),
  message("status", { status: Status }),
  message("answer", { id: Id, value: v.optional(v.unknown()), fault: v.optional(Fault) }),
]);
export type ToClient = v.InferOutput<typeof ToClient>;

export const FromWorker = oneOf([
  message("finished", { outcomes: Outcomes, runs: v.optional(Runs) }),
  Vitals,
  message("timed", { functionKey: v.string(), ms: v.number() }),
  message("returned", { ids: Ids }),
  /** The tasks had started when their thread was stopped for another's sake, or else died of `crash`. */
  message("interrupted", { ids: Ids, crash: v.optional(v.string()) }),
  /** Answers "pull". With a `fault`, the value could be neither read nor stored, so another try would not help. */
  message("pulled", { key: Id, arrived: v.boolean(), fault: v.optional(Fault) }),
  /** It has evicted a thread to make room for another client's. `clients` own its threads now. */
  message("thread-owners", { clients: Ids }),
  message("actor-lost", { call: Id, cause: v.string() }),
  /** A task that waits for a future lends out its reservation. */
  message("lending", { id: Id, lending: v.boolean() }),
  /** From the client inside a running task. */
  message("relay", { id: Id, attempt: Id, message: FromClient }),
  message("output", { client: Id, ...outputFields }),
  /** Code that a result refers to. */
  message("code", { client: Id, key: v.string(), bytes: Bytes }),
  message("fetch-code", { client: Id, key: v.string() }),
]);
export type FromWorker = v.InferOutput<typeof FromWorker>;

export const ToWorker = oneOf([
  message("assign", { tasks: Assignments }),
  message("call", { call: AssignedCall }),
  /** A client's base context, sent before the first of its calls. */
  message("context", { client: Id, context: ExecutionContext }),
  message("share", { id: Id, value: Value }),
  message("pull", sourceFields),
  /** Asks for a copy of a large value. */
  message("upload", { key: Id }),
  /** Calls and values that no task needs any more. */
  message("forget", { ids: Ids }),
  message("forget-client", { client: Id }),
  message("cancel", { ids: Ids }),
  message("relay", { id: Id, attempt: Id, message: ToClient }),
  message("code", { client: Id, ...fetchedCode }),
]);
export type ToWorker = v.InferOutput<typeof ToWorker>;

export const FromSupervisor = oneOf([
  /** `crash` is how the process ended, unless that can be no task's fault. */
  message("worker-exited", { workerId: v.string(), crash: v.optional(v.string()) }),
  /** The job is being ended. The answer is "shut-down", after "stay" if there are results to hand over first. */
  message("leaving", { supervisorId: v.string() }),
]);
export type FromSupervisor = v.InferOutput<typeof FromSupervisor>;

export const ToSupervisor = oneOf([
  /** The context of the process that started the cluster. Workers start once this first message has arrived. */
  message("context", { context: ExecutionContext }),
  message("kill-worker", { workerId: v.string(), reason: v.string() }),
  message("stay", {}),
  message("shut-down", {}),
]);
export type ToSupervisor = v.InferOutput<typeof ToSupervisor>;

const WorkerHello = message("worker", {
  workerId: v.string(),
  supervisorId: v.string(),
  jobId: v.string(),
  host: v.string(),
  pid: Id,
  offer: Amounts,
  pool: v.optional(v.string()),
  /** Until it leaves, ahead of its job's walltime. */
  timeLeftMs: v.optional(v.number()),
  /** It follows an earlier process in the same job, so its time left is not that of a whole job. */
  isReplacement: v.optional(v.boolean()),
  /** Where it serves its large values, if it does. */
  route: v.optional(Route),
});
export type WorkerHello = v.InferOutput<typeof WorkerHello>;

/** The first message on a connection. */
export const Hello = oneOf([message("client", {}), message("supervisor", { supervisorId: v.string() }), WorkerHello]);
export type Hello = v.InferOutput<typeof Hello>;
