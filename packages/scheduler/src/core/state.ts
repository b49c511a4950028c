import { IdTable, Ledger, OutcomeBatches } from "@tsworker/protocol";
import type {
  Assignments,
  Carried,
  ExecutionContext,
  FromClient,
  Status,
  TaskPolicy,
  Vitals,
  WorkerHello,
} from "@tsworker/protocol";
import type Denque from "denque";
import { LRUCache } from "lru-cache";
import { NO_JOURNAL, type Journal } from "./journal.ts";
import { Outbox } from "./outbox.ts";
import type { Pool } from "./pools.ts";
import { RemoteClock } from "./remote-clock.ts";
import type { Ingredient, Value } from "./values.ts";

/** Far more functions than one program has, yet a bound for one that generates them. */
const TIMINGS_KEPT = 10_000;

/** A task this short costs less than its trip to a worker, and cannot touch much memory. */
export const BRIEF_US = 1000;

/** The shell's number for a connection. */
export type PeerId = number;

/**
 * A task that is "parked" waits for a large input to be uploaded or made again, and one that is "staged" for its inputs
 * to reach a worker. One that is "securing" has run, and waits for the scheduler to have a copy of its result.
 */
export type VertexState =
  "waiting" | "queued" | "parked" | "staged" | "delayed" | "assigned" | "securing" | "done" | "failed";

/** Something that tasks can depend on. A plain vertex is a value that a client put. */
export class Vertex {
  /** Unique in this scheduler, whereas `localId` is the client's own number for it. */
  readonly id: number;
  readonly localId: number;
  state: VertexState = "waiting";
  /** A task's arguments until it settles, and then its result or error. */
  payload: Carried = undefined;
  /** Made on first use, as most tasks have no edges. */
  links: Links | undefined = undefined;

  constructor(id: number, localId: number) {
    this.id = id;
    this.localId = localId;
  }
}

export interface Links {
  /** Vertices whose outcomes go to the worker with this one. */
  inputs: Vertex[];
  unsettledNeeds: number;
  dependents: { vertex: Vertex; toleratesFailure: boolean }[];
  /** The client, until it releases the vertex, plus each unfinished task or live call that uses it. */
  users: number;
  /** Workers that keep a copy and must be told to forget it. */
  holders: Set<Worker> | undefined;
  /** Its result, if that is large. */
  value: Value | undefined;
  /** The large values among its inputs, if there are any. A task's include its call's. */
  largeInputs: Value[] | undefined;
  /** The id of the last to finish of the tasks that it needs. */
  lastNeed: number | undefined;
}

export type CallSpec = Omit<Extract<FromClient, { type: "call" }>, "type" | "needs">;

/** A function with what all its tasks share. It is "done" once the futures among those have settled. */
export class Call extends Vertex {
  readonly session: Session;
  readonly name: string;
  readonly functionKey: string;
  readonly body: CallSpec["body"];
  readonly policy: TaskPolicy;
  readonly contextChanges: CallSpec["contextChanges"];
  readonly timing: Timing;
  pool = "";
  /** Tasks that its client has yet to submit. */
  upcoming = 0;
  /** Where its tasks last queued. An actor keeps one lane of its own, which orders its calls. */
  lane: Lane | undefined = undefined;
  /** The worker that holds this call's actor. */
  host: Worker | undefined = undefined;
  /** Its inputs as the recipes of all its tasks hold them. */
  ingredients: Ingredient[] | undefined = undefined;

  constructor(id: number, session: Session, spec: CallSpec, timing: Timing) {
    super(id, spec.id);
    this.session = session;
    this.name = spec.name;
    this.functionKey = spec.functionKey;
    this.body = spec.body;
    this.policy = spec.policy;
    this.contextChanges = spec.contextChanges;
    this.timing = timing;
  }
}

export class Task extends Vertex {
  readonly call: Call;
  attempt = 1;
  /** Set until that worker reports on the task, even if it is cancelled first. */
  worker: Worker | undefined = undefined;
  /** Its share of that worker's load and memory, and whether its reservation is booked in the worker's ledger. */
  loadUs = 0;
  workingBytes = 0;
  booked = false;
  assignedMs = 0;
  history: History | undefined = undefined;
  /** For the journal: when this attempt entered each state, by `state.clockMs`. Each field here slows every task. */
  submittedMs: number | undefined = undefined;
  readyMs: number | undefined = undefined;
  sent: Sending | undefined = undefined;

  constructor(id: number, localId: number, call: Call, args: Carried) {
    super(id, localId);
    this.call = call;
    this.payload = args;
  }
}

/** Shared by the tasks that went to a worker together. */
export interface Sending {
  worker: PeerId;
  ms: number;
}

/** What a worker has said of an attempt, on the scheduler's clock. */
export interface Run {
  thread: number;
  startMs: number;
  /** NaN while it runs. */
  endMs: number;
}

/** What few tasks ever have. */
export interface History {
  failures: number;
  crashes: number;
  interruptions: number;
  /** The longest that it ran before a worker had to leave. */
  outlastedMs: number;
  /** The time that this attempt has waited for futures, and since when it waits now. */
  lentMs: number;
  lendingSinceMs: number | undefined;
  /** When a worker began to fetch large inputs for this attempt. */
  fetchingMs: number | undefined;
  /** Known before the attempt ends only if it is slow, or its result has yet to be secured. */
  run: Run | undefined;
  /** It ran beside a crash, and runs apart from other work until it has finished once. */
  suspect: boolean;
  subtasks: Session | undefined;
  /** The lost result that it makes again. No client knows of such a task. */
  remakes: Value | undefined;
}

/** What is known of one function's tasks. */
export interface Timing {
  /** The running time of one task, once a worker has measured it. */
  us: number | undefined;
  firstRunMs: number;
  /** Of the runs that the scheduler timed itself. */
  runs: number;
  meanMs: number;
  longestMs: number;
  /** The size of its latest result, if that was large, and what a task is taken to need since too many ran at once. */
  resultBytes: number;
  crowdedBytes: number;
  /** How often that has happened, and the runs to go until it is tried again. */
  crowdings: number;
  thinnedRuns: number;
}

/** One client: a script, or a running task that submits tasks of its own. */
export class Session {
  readonly peer: PeerId;
  readonly parent: { id: number; attempt: number } | undefined;
  readonly root: Session;
  readonly depth: number;
  readonly vertices = new IdTable<Vertex>();
  readonly settled = new OutcomeBatches();
  /** A script's code, kept so that workers that join later can fetch it. Its subtasks share it. */
  readonly code: Map<string, Uint8Array>;
  /** Workers from which it failed to fetch a value. */
  readonly unreachable = new Set<Worker>();
  /** For a script: the base context of its calls and of their subtasks. */
  context: ExecutionContext | undefined = undefined;
  unfinished = 0;
  /** For a script: the load that its tasks and their subtasks put on workers. */
  loadUs = 0;
  lastTurn = 0;
  /** How many checks in a row have found its tasks stuck in the queue. */
  stuckChecks = 0;
  /** False once the parent task has returned. What it left behind still runs. */
  listening = true;

  constructor(peer: PeerId, parent?: Task) {
    this.peer = peer;
    this.parent = parent && { id: parent.id, attempt: parent.attempt };
    this.root = parent?.call.session.root ?? this;
    this.code = parent?.call.session.code ?? new Map<string, Uint8Array>();
    this.depth = parent ? parent.call.session.depth + 1 : 0;
  }
}

/** Queued tasks that are alike in rank and reservation, oldest first. Cancelled ones are skipped at the front. */
export interface Lane {
  /** Undefined for a lane that takes no other tasks: an actor's, or a group of suspects. */
  key: string | undefined;
  priority: number;
  depth: number;
  /** Its tasks are suspects, and need a worker to themselves. */
  isolated: boolean;
  /** Whether it is in `state.lanes`. */
  listed: boolean;
  tasks: Denque<Task>;
}

export class Worker {
  readonly peer: PeerId;
  readonly info: WorkerHello;
  readonly pool: string;
  /** When it leaves, ahead of its job's walltime, and how long it could work in all, if its job was new. */
  readonly leavesMs: number;
  readonly freshLifeMs: number | undefined;
  readonly tasks = new Map<number, Task>();
  /** Tasks that wait for a future, and meanwhile take no room. */
  readonly lending = new Set<Task>();
  readonly actors = new Set<Call>();
  readonly copies = new Set<Vertex>();
  /** The scripts whose base context it has. */
  readonly clientsWithContext = new WeakSet<Session>();
  /** Tasks that will be sent once it has their large inputs. */
  readonly staged = new Set<Task>();
  /** Large values that it holds, those that it is to get, and those that could be lost if it were to go now. */
  readonly values = new Set<Value>();
  readonly wanted = new Set<Value>();
  readonly atRisk = new Set<Value>();
  /** Workers from which it failed to fetch a value. */
  readonly unreachable = new Set<Worker>();
  readonly free: Ledger;
  readonly clock = new RemoteClock();
  /** The clients that it prefers, since it has too few threads for all. */
  affinity: { clients: Set<PeerId>; untilMs: number } | undefined = undefined;
  lastSending: Sending | undefined = undefined;
  /** Its last report, and the cores that it had used since the one before. */
  vitals: (Vitals & { busyCores: number }) | undefined = undefined;
  /** The size of its `values` and of those `wanted`. */
  valueBytes = 0;
  loadUs = 0;
  /** What its tasks are thought to need. */
  workingBytes = 0;
  /** When it was last given a task. */
  usedMs = -Infinity;
  draining = false;
  /** Its job is being ended, so it runs nothing more, and only hands its results over. */
  leaving = false;
  /** Its link is down, and may come back. */
  cutOff = false;
  /** It has lately failed to store a value. */
  isFull = false;
  /** It was last given suspects. */
  isolating = false;
  /** Those of its tasks that are. */
  readonly suspects = new Set<Task>();
  /** Its supervisor has gone, so it is about to end. */
  orphaned = false;
  connected = true;
  /** The tasks whose inputs it was fetching when it went, if it was running none. */
  lastStaged: Task[] = [];
  /** How its process ended, once its supervisor has said. */
  exit: { crash: string | undefined } | undefined = undefined;
  batch: { tasks: Assignments; bytes: number } | undefined = undefined;

  constructor(peer: PeerId, info: WorkerHello, nowMs: number) {
    this.peer = peer;
    this.info = info;
    this.pool = info.pool ?? "";
    this.leavesMs = nowMs + (info.timeLeftMs ?? Infinity);
    this.freshLifeMs = info.isReplacement ? undefined : info.timeLeftMs;
    this.free = new Ledger(info.offer);
  }
}

export class State {
  nextId = 0;
  /** As of the last tick. */
  nowMs = 0;
  /** The exact time of the current event. It is only for the journal, and nothing is decided by it. */
  clockMs: number;
  journal: Journal = NO_JOURNAL;
  /** Of the task whose outcome is being handled. One object serves them all. */
  readonly finishing: Run & { id: number | undefined } = { id: undefined, thread: 0, startMs: NaN, endMs: NaN };
  readonly clients = new Map<PeerId, Session>();
  readonly sessions = new Set<Session>();
  /** Sessions to close once the current event is handled, since closing one can end others to any depth. */
  readonly closing: Session[] = [];
  readonly supervisors = new Map<string, PeerId>();
  readonly workers = new Map<PeerId, Worker>();
  /** Connected workers, and lost ones whose cause of death is not known yet. */
  readonly workersById = new Map<string, Worker>();
  /** Workers that may be given tasks, and those among them with an idle thread. Longest waiting first. */
  readonly open = new Set<Worker>();
  readonly idle = new Set<Worker>();
  lastToFinish: Worker | undefined = undefined;
  threads = 0;
  /** Lanes that hold tasks, the next to be served last. */
  readonly lanes: Lane[] = [];
  readonly lanesByKey = new Map<string, Lane>();
  /** Actors that have a worker and calls to send it. */
  readonly busyActors = new Set<Call>();
  readonly delayed = new Map<number, Task>();
  /** Large values that exist somewhere, by key. */
  readonly values = new Map<number, Value>();
  /** Values whose users or whereabouts have changed, and workers whose staged tasks may be able to move on. */
  readonly changedValues = new Set<Value>();
  readonly changedWorkers = new Set<Worker>();
  /** Values that the scheduler has lately failed to store. */
  readonly unstorable = new Set<Value>();
  readonly remakes = new Set<Task>();
  /** Supervisors whose jobs are being ended, and whether they have heard that their workers' results are safe. */
  readonly leaving = new Map<string, "handing-over" | "dismissed">();
  turns = 0;
  checks = 0;
  readonly timings = new LRUCache<string, Timing>({ max: TIMINGS_KEPT });
  readonly counts = { unfinished: 0, waiting: 0, done: 0, failed: 0 };
  readonly outbox = new Outbox();
  /** What the cluster has told us: its jobs, the kinds that it can start, and what it has decided. */
  jobs: Status["jobs"] = [];
  obstacle: string | undefined;
  pools: Pool[] = [];
  decisions: Pick<Status, "scaling" | "notices"> = { scaling: [], notices: [] };

  constructor() {
    // V8 copies a field that has only ever held numbers on each read, and each task would keep three such copies.
    this.clockMs = 0;
  }
}

export function isSettled({ state }: Vertex): boolean {
  return state === "done" || state === "failed";
}

export function linksOf(vertex: Vertex): Links {
  return (vertex.links ??= {
    inputs: [],
    unsettledNeeds: 0,
    dependents: [],
    users: 1,
    holders: undefined,
    value: undefined,
    largeInputs: undefined,
    lastNeed: undefined,
  });
}

export function historyOf(task: Task): History {
  return (task.history ??= {
    failures: 0,
    crashes: 0,
    interruptions: 0,
    outlastedMs: 0,
    lentMs: 0,
    lendingSinceMs: undefined,
    fetchingMs: undefined,
    run: undefined,
    suspect: false,
    subtasks: undefined,
    remakes: undefined,
  });
}

export function largeInputsOf(task: Task): Value[] | undefined {
  return task.links?.largeInputs ?? task.call.links?.largeInputs;
}
