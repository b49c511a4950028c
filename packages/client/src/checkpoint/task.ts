import { messageOf, type SerializedValue } from "@tsworker/protocol";
import { isSimple } from "@tsworker/serialization";
import type { Future } from "../future.ts";
import type { Session } from "../session.ts";
import type { Eventual } from "./eventual.ts";
import { leaveOnDisk } from "./payloads.ts";
import { encodeResult, readerOf, resultIn } from "./results.ts";
import type { FoundRecord } from "./store/earlier-runs.ts";
import type { InBody, SavedRecord, Simple } from "./store/format.ts";
import type { Group, Store } from "./store/store.ts";
import { digestOf, digestOfBytes, type Tree } from "./tree.ts";

const TASK = Symbol("checkpointed task");

type Marked = Future<unknown> & { [TASK]?: Task };

let nextSerial = 0;

/** A task with a checkpoint. It saves its result, or restores the one that an earlier run saved. */
export class Task implements SavedRecord {
  /** Tells it from the others of this run. */
  readonly serial = nextSerial++;
  readonly store: Store;
  item: Simple = undefined;
  /** Unless it is set before, it is counted when the item is set. */
  number = -1;
  value: SavedRecord["value"] = undefined;
  marks: SavedRecord["marks"] = null;
  /** The futures that its call and its own arguments hold. */
  inputs: number[][] | undefined = undefined;
  /** For a task that was started before its key was known. */
  itemAfterSuccess: (() => Eventual<string>) | undefined = undefined;
  /** Set if its result could not be saved at once. */
  saving: Promise<void> | undefined = undefined;
  private readonly group: Group;
  private hasRecord = false;
  private readResult: (() => Uint8Array) | undefined = undefined;

  constructor(store: Store, group: Group) {
    this.store = store;
    this.group = group;
  }

  static of(future: Marked): Task | undefined {
    return future[TASK];
  }

  /** A field, since a `WeakMap` would cost more than a small task does. */
  standBehind(future: Marked): Future<unknown> {
    future[TASK] = this;
    return future;
  }

  setItem(item: Simple): void {
    this.item = item;
    if (this.number < 0) this.number = this.group.nextNumber(item);
  }

  takeRecord(): FoundRecord | undefined {
    return this.group.take(this.item, this.number);
  }

  /** A settled future with the record's result, unless that cannot be used. */
  restore(record: FoundRecord, session: Session): Future<unknown> | undefined {
    try {
      const result = resultIn(record, session);
      if (typeof result === "function") this.readResult = result;
      const future = session.settledFuture(false, typeof result === "function" ? undefined : result);
      this.value = record.value;
      this.marks = record.marks;
      this.hasRecord = true;
      return this.unload(this.standBehind(future));
    } catch (error) {
      return void this.store.warnUnread(messageOf(error));
    }
  }

  /** Call before anything else listens to the future. */
  saveResultOf(future: Future<unknown>): Future<unknown> {
    this.standBehind(future).listen(onSettled);
    return future;
  }

  save(payload: SerializedValue, marks: SavedRecord["marks"], session: Session): void {
    // Its key names one version of each input, and it may have been given another.
    if (session.remade?.size && this.inputs?.flat().some((id) => session.remade!.has(id))) return;
    const { file } = this.store;
    this.marks = marks;
    try {
      let body: Uint8Array[] | undefined;
      if (isSimple(payload)) this.value = payload;
      else [this.value, body] = encodeResult(payload, session);
      if (body) {
        const written = file.addWithBody(this.group.name, this, body);
        this.readResult = written && readerOf(this.value as InBody, written, session);
      } else file.add(this.group.name, this);
      this.hasRecord = true;
    } catch (error) {
      this.store.warnUnsaved(messageOf(error));
    }
  }

  /** Spares the script from holding a large result that is in the store. */
  unload(future: Future<unknown>): Future<unknown> {
    return this.readResult && future.state === "fulfilled" ? leaveOnDisk(future, this.readResult) : future;
  }

  /** What the keys of its dependents hold. Undefined if it has no record. */
  digestOfRecord(): string | undefined {
    if (!this.hasRecord) return undefined;
    const { value } = this;
    const result: Tree =
      value instanceof Uint8Array ? [digestOfBytes([value])] : Array.isArray(value) ? [value[0]] : value;
    return digestOf([this.group.name, this.item, this.number, result, this.marks]);
  }
}

function onSettled(future: Future<unknown>): void {
  const task = Task.of(future)!;
  const { itemAfterSuccess } = task;
  // It holds the task's dependencies, which would otherwise form a chain back to the first.
  task.itemAfterSuccess = undefined;
  if (future.state === "rejected") return;
  const { payload } = future;
  const item = itemAfterSuccess ? itemAfterSuccess() : task.item;
  if (item instanceof Promise) task.saving = item.then((known) => saveAs(task, known, payload, future));
  else saveAs(task, item, payload, future);
}

function saveAs(task: Task, item: Simple, payload: SerializedValue, future: Future<unknown>): void {
  task.setItem(item);
  task.save(payload, null, future.session);
  task.unload(future);
}
