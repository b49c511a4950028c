import type { CodeRegistry } from "@tsworker/serialization";
import { isLazyInitialization, type SnapshotEntry } from "./lazy-initialization.ts";
import { isPlainData, isStateUnchanged, readObjectState } from "./object-state.ts";

/** A variable or argument through which tasks reach objects. */
export interface Root {
  /** The name of a captured variable. An argument has none. */
  name: string | undefined;
  read: () => unknown;
  /** The number of levels of plain data that tasks provably do not mutate through this root. */
  readOnlyDepth: number;
}

/** `name` is the captured variable that was written to. An argument or a lazily initialized field has none. */
export interface Change {
  name: string | undefined;
}

/** The state of deserialized objects before any task has received them. */
export class Snapshot {
  private readonly registry: CodeRegistry;
  private readonly roots: (Root & { value: unknown })[];
  private readonly entries: (SnapshotEntry & Change)[] = [];

  /** Only `ownedObjects` are recorded. Any other object belongs to a module, or has a snapshot of its own. */
  constructor(roots: Root[], ownedObjects: ReadonlySet<unknown>, registry: CodeRegistry) {
    this.registry = registry;
    this.roots = roots.map((root) => ({ ...root, value: root.read() }));
    // An object with several paths to it is only as read-only as the weakest path proves.
    const minDepths = new Map<unknown, number>();
    for (const { name, value, readOnlyDepth } of this.roots) {
      const queue: [value: unknown, depth: number, parent?: SnapshotEntry][] = [[value, readOnlyDepth]];
      for (const [candidate, depth, parent] of queue) {
        const minDepth = minDepths.get(candidate);
        if (minDepth === undefined ? !ownedObjects.has(candidate) : depth >= minDepth) continue;
        const object = candidate as object;
        const state = readObjectState(object, registry);
        const isReadOnly = depth > 0 && isPlainData(object, state);
        minDepths.set(object, isReadOnly ? depth : 0);
        const entry = isReadOnly ? undefined : { name, object, parent, state };
        if (entry) {
          if (state.elements.length > 0 || state.elements === object) state.elements = state.elements.slice();
          this.entries.push(entry);
        }
        const enqueue = (child: unknown): void => {
          if (typeof child === "object" && child !== null) queue.push([child, isReadOnly ? depth - 1 : 0, entry]);
        };
        state.values.forEach(enqueue);
        if (Array.isArray(state.elements)) state.elements.forEach(enqueue);
      }
    }
  }

  /** True if there is nothing that a task could change. */
  get isEmpty(): boolean {
    return this.entries.length === 0 && this.roots.every(({ name }) => name === undefined);
  }

  findChange(): Change | undefined {
    const root = this.roots.find(({ read, value }) => !tryRead(() => Object.is(read(), value)));
    if (root) return root;
    let change: Change | undefined;
    for (const entry of this.entries) {
      if (tryRead(() => isStateUnchanged(entry.object, entry.state, this.registry))) continue;
      const current = tryRead(() => readObjectState(entry.object, this.registry));
      if (!current || entry.name === undefined || !isLazyInitialization(entry, current)) return entry;
      change = { name: undefined };
    }
    return change;
  }
}

/** Something that was readable and now throws, such as a view of a detached buffer, has changed. */
function tryRead<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
