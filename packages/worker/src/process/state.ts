import type {
  Amounts,
  AssignedCall,
  Assignments,
  Carried,
  ExecutionContext,
  FromWorker,
  Outcomes,
  Runs,
} from "@tsworker/protocol";
import Denque from "denque";
import { LRUCache } from "lru-cache";

const TIMINGS_KEPT = 10_000;

export interface Task {
  id: number;
  call: AssignedCall;
  args: Carried;
  attempt: number;
  inputs: Assignments["inputs"][number];
  /** It can run only straight after that task, in the same batch, since it takes its result. */
  leader: number | undefined;
  arrivedMs: number;
  /** The slot whose batch it is in, or in whose thread it waits for a future. */
  slot: Slot | undefined;
  stopping: "cancelled" | "timed-out" | undefined;
}

/** One thread. It runs one batch at a time, and may also hold tasks that have waited for a future. */
export interface Slot {
  index: number;
  /** The GPU that it serves. A GPU's tasks run in threads of their own, so that a client's model is loaded once. */
  gpuIndex: number | undefined;
  profile: ThreadProfile;
  hasOwnProcess: boolean;
  /** The working directory of its last batch. */
  directory: string | undefined;
  /** The client whose code may have changed the thread's global state. No other client's task runs there. */
  owner: number | undefined;
  /** When it last started a batch, or for a new thread the end of its grace period. */
  evictableAfterMs: number;
  /** It has no thread. A vacant slot also counts as starting. */
  isVacant: boolean;
  isStarting: boolean;
  batch: RunningBatch | undefined;
  actor: Actor | undefined;
  /** The tasks that wait for a future in this thread, and how many of them are at risk from a neighbour. */
  lenders: Set<Task>;
  waryLenders: number;
}

export function createSlot(index: number, profile: ThreadProfile, gpuIndex: number | undefined): Slot {
  return {
    index,
    gpuIndex,
    profile,
    hasOwnProcess: false,
    directory: undefined,
    owner: undefined,
    evictableAfterMs: -Infinity,
    isVacant: false,
    isStarting: true,
    batch: undefined,
    actor: undefined,
    lenders: new Set(),
    waryLenders: 0,
  };
}

/** The part of an execution context that is fixed when a thread starts. */
export interface ThreadProfile extends Pick<ExecutionContext, "timeZone" | "locale" | "nodeFlags" | "nodePath"> {
  /** Equal for equal profiles. */
  key: string;
  /** Its time zone or locale is not that of the worker process. */
  needsOwnProcess: boolean;
}

export interface ThreadRequirements {
  profile: ThreadProfile;
  /** Undefined for the job's directory. */
  directory: string | undefined;
}

export interface RunningBatch {
  tasks: Task[];
  reserves: Amounts;
  startedMs: number;
  /** False once its unstarted tasks have been taken back. */
  isOpen: boolean;
}

export interface Actor {
  call: AssignedCall;
  queue: Denque<Task>;
  slot: Slot | undefined;
}

export class State {
  readonly offer: Amounts;
  readonly slots: Slot[];
  readonly calls = new Map<number, AssignedCall>();
  readonly tasks = new Map<number, Task>();
  readonly backlog = new Denque<Task>();
  readonly actors = new Map<number, Actor>();
  /** Tasks that waited for a future and are running again, outside any batch. */
  readonly resumed = new Set<Task>();
  readonly msPerTask = new LRUCache<string, number>({ max: TIMINGS_KEPT });
  readonly defaultProfile: ThreadProfile;
  readonly requirements = new WeakMap<AssignedCall, ThreadRequirements>();
  /** Slots whose owner has disconnected. */
  readonly obsoleteSlots = new Set<Slot>();
  /** Whether it has evicted a thread since a client last claimed one. */
  hasEvictedThread = false;
  /** The working directory of the worker process, once a task has set it. */
  directory: string | undefined;

  constructor(offer: Amounts, defaultProfile: ThreadProfile) {
    this.offer = offer;
    this.defaultProfile = defaultProfile;
    this.slots = Array.from({ length: offer.cores + offer.gpus }, (_, index) =>
      createSlot(index, defaultProfile, index < offer.cores ? undefined : index - offer.cores),
    );
  }

  getRequirements(call: AssignedCall): ThreadRequirements {
    return this.requirements.get(call) ?? { profile: this.defaultProfile, directory: this.directory };
  }
}

/** `slot` is a slot's index, and `started` counts the tasks of its batch that the thread had claimed. */
export type Event =
  | { type: "call"; call: AssignedCall; requirements?: ThreadRequirements | undefined }
  | { type: "claimed"; slot: number; client: number }
  | { type: "forget-client"; client: number }
  | { type: "memory-pressure"; nowMs: number }
  | { type: "assign"; tasks: Assignments; nowMs: number }
  | { type: "forget"; ids: number[] }
  | { type: "cancel"; ids: number[] }
  | { type: "thread-ready"; slot: number }
  | { type: "started"; id: number }
  | { type: "finished"; outcomes: Outcomes; runs?: Runs }
  | { type: "lending"; id: number; lending: boolean }
  | { type: "reclaimed"; slot: number; started: number }
  | { type: "batch-ended"; slot: number; started: number; timings: [functionKey: string, msPerTask: number][] }
  | { type: "thread-ended"; slot: number; started: number; crash: string | undefined }
  | { type: "deadline" | "grace-over"; id: number; attempt: number }
  | { type: "tick"; nowMs: number };

export type Command =
  | { type: "report"; message: FromWorker }
  | { type: "run"; slot: number; tasks: Task[] }
  /** The shell answers with "reclaimed", unless the batch ends first. */
  | { type: "reclaim"; slot: number }
  | { type: "abort"; slot: number; id: number; timedOut: boolean }
  /** The shell answers with "thread-ended", and later with "thread-ready". */
  | { type: "replace-thread"; slot: number }
  /** The shell answers with "thread-ready". */
  | { type: "add-thread"; slot: number }
  /** Ends an idle thread. The shell does not answer. */
  | { type: "remove-thread"; slot: number }
  /** A task has one reminder at a time, which lapses when it finishes. */
  | { type: "remind"; afterMs: number; event: Extract<Event, { attempt: number }> };
