import {
  encodeForThread,
  type Amounts,
  type AssignedCall,
  type AwaitedInput,
  type Input,
  type SerializedValue,
  type Spilled,
  type ValueStore,
} from "@tsworker/protocol";
import type { ClientContexts } from "../context/client-contexts.ts";
import type { Batch, ToThread } from "../thread-messages.ts";
import { RunTimes } from "./run-times.ts";
import type { Task } from "./state.ts";
import type { ThreadHost } from "./thread-host.ts";

/** The share of a worker's memory for the large inputs of earlier tasks, which its threads keep unpacked for later ones. */
const CACHE_SHARE = 1 / 32;

/** Where a thread's batches get what their tasks refer to. */
export interface BatchSources {
  sharedValues: Map<number, SerializedValue>;
  store: ValueStore;
  contexts: ClientContexts;
}

/** Builds the batches of one thread, each with only those calls, values and contexts that the thread lacks. */
export class Thread {
  readonly host: ThreadHost;
  readonly runTimes = new RunTimes();
  /** The clients whose base context the thread has. */
  private readonly knownClients = new Set<number>();
  /** The calls and shared values that the thread has. */
  private readonly known = new Set<number>();
  /** The sizes of its large values by key, in the order of their last use. */
  private readonly large = new Map<number, number>();
  private readonly cacheBytes: number;

  constructor(host: ThreadHost, { memoryBytes, cores }: Amounts) {
    this.host = host;
    this.cacheBytes = (CACHE_SHARE * memoryBytes) / cores;
  }

  run(tasks: Task[], directory: string | undefined, { sharedValues, store, contexts }: BatchSources): void {
    const { client } = tasks[0]!.call;
    const context = this.knownClients.has(client) ? undefined : contexts.get(client);
    if (context) this.knownClients.add(client);
    const batch: Batch = {
      contexts: context ? [[client, context]] : [],
      calls: [],
      shared: [],
      large: [],
      evicted: [],
      tasks: { ids: [], calls: [], args: [], attempts: [], inputs: [] },
    };
    let inUse: Set<number> | undefined;
    const addShared = (inputs: (Input | AwaitedInput)[]): void => {
      for (const [, , value] of inputs) {
        if (!Array.isArray(value)) continue;
        const [key] = value;
        if (!sharedValues.has(key)) (inUse ??= new Set()).add(key);
        else if (this.learns(key)) batch.shared.push([key, sharedValues.get(key)]);
      }
    };
    let lastCall: AssignedCall | undefined;
    for (const { id, call, args, attempt, inputs } of tasks) {
      if (call !== lastCall && this.learns(call.id)) {
        batch.calls.push(call);
        addShared(call.inputs);
      }
      lastCall = call;
      if (inputs) addShared(inputs);
      batch.tasks.ids.push(id);
      batch.tasks.calls.push(call.id);
      batch.tasks.args.push(args);
      batch.tasks.attempts.push(attempt);
      batch.tasks.inputs.push(inputs);
    }
    const largeValues = inUse ? this.addLarge(batch, inUse, store) : [];
    this.host.runBatch({ bytes: encodeForThread(batch), largeValues, directory });
  }

  tell(message: ToThread): void {
    if (message.type === "forget-client") this.knownClients.delete(message.client);
    this.host.sendMessage(encodeForThread(message));
  }

  forget(ids: number[]): void {
    const known = ids.filter((id) => this.known.delete(id) || this.large.delete(id));
    if (known.length > 0) this.tell({ type: "forget", ids: known });
  }

  /** Returns the values that the thread lacks. */
  private addLarge(batch: Batch, keys: Set<number>, store: ValueStore): (Uint8Array | Spilled)[] {
    const values: (Uint8Array | Spilled)[] = [];
    for (const key of keys) {
      const value = store.get(key)!;
      if (!this.large.delete(key)) {
        batch.large.push(key);
        values.push(value);
      }
      this.large.set(key, value instanceof Uint8Array ? value.length : value.bytes);
    }
    let keptBytes = 0;
    for (const [key, bytes] of [...this.large].reverse())
      if (!keys.has(key) && (keptBytes += bytes) > this.cacheBytes && this.large.delete(key)) batch.evicted.push(key);
    return values;
  }

  private learns(id: number): boolean {
    return !this.known.has(id) && Boolean(this.known.add(id));
  }
}
