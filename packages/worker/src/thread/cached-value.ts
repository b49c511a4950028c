import type { SerializedValue, Spilled } from "@tsworker/protocol";
import { Deserializer, isClean, type CodeSource, type DeserializedValue, type InputUse } from "@tsworker/serialization";
import { MutationDetector } from "./mutation/mutation-detector.ts";
import { bytesOf } from "./shared-value.ts";

export type InputResolver = (use: InputUse, user: Deserializer) => unknown;

/** Counts the times that this thread has gone from one call's tasks to another's. */
export const turns = { count: 0 };

/** A packed value that a thread keeps, and unpacks again only when a task has changed it. */
export class CachedValue {
  private readonly content: SerializedValue | Spilled;
  private readonly source: CodeSource;
  private readonly resolveInput: InputResolver | undefined;
  private opened: Deserializer | undefined;
  private isLoaded = false;
  private rebuilt: DeserializedValue | undefined;
  private lastTurn = 0;

  constructor(content: SerializedValue | Spilled, source: CodeSource, resolveInput?: InputResolver) {
    this.content = content;
    this.source = source;
    this.resolveInput = resolveInput;
  }

  get packed(): SerializedValue {
    return bytesOf(this.content);
  }

  /** Loads the code that the value needs. Returns a promise only if it has to wait. */
  load(): Promise<unknown> | undefined {
    if (this.isLoaded) return undefined;
    const opened = new Deserializer(this.packed, this.source, this.resolveInput);
    const finish = (): undefined => {
      [this.opened, this.isLoaded] = [opened, true];
    };
    return opened.load()?.then(finish) ?? finish();
  }

  /** The copy that tasks share. Call after `load`. */
  shared(as?: DeserializedValue["shared"], callParts?: Deserializer["callParts"]): DeserializedValue {
    // A task may have put it in a cache, where a task of another call then changed it.
    if (this.rebuilt && this.lastTurn !== turns.count) MutationDetector.recheck(this.rebuilt);
    this.lastTurn = turns.count;
    if (!this.rebuilt || !isClean(this.rebuilt)) this.rebuilt = { ...this.fresh(callParts, true), shared: as };
    return this.rebuilt;
  }

  /** A copy for one user alone. Call after `load`. */
  fresh(callParts?: Deserializer["callParts"], retainsRows = false, consumer?: Deserializer): DeserializedValue {
    if (!this.opened) {
      this.isLoaded = false;
      void this.load();
    }
    const opened = this.opened!;
    this.opened = undefined;
    opened.callParts = callParts;
    opened.consumer = consumer;
    opened.retainsRows = retainsRows;
    return opened.rebuild();
  }
}
