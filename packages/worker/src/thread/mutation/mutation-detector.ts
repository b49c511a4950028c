import { TsworkerError } from "@tsworker/protocol";
import { getDisplayName, getReadOnlyDepth, type CodeRegistry, type DeserializedValue } from "@tsworker/serialization";
import { Snapshot, type Root } from "./snapshot.ts";

/** From this size, comparing a value after every task costs more than analyzing the task's code once. */
const MIN_ANALYSIS_BYTES = 4096;

/** The function that a task calls, with all its arguments. */
export interface Invocation {
  fn: object;
  args: unknown[];
}

/** One value has a detector for its captures, and one for each list of read-only depths that tasks have had for it. */
const detectorsByValue = new WeakMap<DeserializedValue, Map<string, MutationDetector>>();

/** Detects that a task has mutated a value that other tasks will receive, or a captured variable. */
export class MutationDetector {
  readonly rebuilt: DeserializedValue;
  private readonly snapshot: Snapshot;

  /** Adds the detectors for `rebuilt` and its shared parts. With `invocation`, the task receives it only as arguments. */
  static addAll(
    detectors: MutationDetector[],
    rebuilt: DeserializedValue,
    registry: CodeRegistry,
    invocation?: Invocation,
  ): void {
    const { captures, shared, uses, value } = rebuilt;
    const isLarge = rebuilt.bytes >= MIN_ANALYSIS_BYTES;
    if (captures.length > 0) {
      MutationDetector.add(detectors, rebuilt, "captures", registry, () =>
        captures.map(({ name, read, owner }) => ({
          name,
          read,
          readOnlyDepth: isLarge && owner ? getReadOnlyDepth(owner, name) : 0,
        })),
      );
    }
    if (shared) {
      const args = shared === "list" ? (value as unknown[]) : [value];
      const depths = isLarge && invocation ? args.map((arg) => getArgumentDepth(arg, invocation)) : undefined;
      MutationDetector.add(detectors, rebuilt, depths?.join() ?? "all", registry, () =>
        args.map((arg, index) => ({ name: undefined, read: () => arg, readOnlyDepth: depths?.[index] ?? 0 })),
      );
    }
    for (const part of uses) {
      const partInvocation = invocation && isOnlyWholeArgument(part, rebuilt) ? invocation : undefined;
      MutationDetector.addAll(detectors, part, registry, partInvocation);
    }
  }

  /** Adds the detectors for the arguments in `rebuilt` that belong to another part of its call. */
  static addAliases(
    detectors: MutationDetector[],
    rebuilt: DeserializedValue,
    registry: CodeRegistry,
    invocation?: Invocation,
  ): void {
    const detectorsByKey = detectorsByValue.getOrInsertComputed(rebuilt, () => new Map<string, MutationDetector>());
    for (const [index, [owner, value]] of rebuilt.aliases.entries()) {
      const isAnalyzed = invocation?.args.includes(value) && rebuilt.shared && owner.bytes >= MIN_ANALYSIS_BYTES;
      const roots = [
        { name: undefined, read: () => value, readOnlyDepth: isAnalyzed ? getArgumentDepth(value, invocation!) : 0 },
      ];
      detectors.push(
        detectorsByKey.getOrInsertComputed(
          `alias ${index}`,
          () => new MutationDetector(owner, new Snapshot(roots, getOwnedObjects(owner), registry)),
        ),
      );
    }
  }

  /** Compares `rebuilt` again, since other code may have retained it and mutated it after its last task. */
  static recheck(rebuilt: DeserializedValue): void {
    for (const detector of detectorsByValue.get(rebuilt)?.values() ?? []) detector.look();
    for (const part of rebuilt.uses) MutationDetector.recheck(part);
  }

  private static add(
    detectors: MutationDetector[],
    rebuilt: DeserializedValue,
    key: string,
    registry: CodeRegistry,
    getRoots: () => Root[],
  ): void {
    const detectorsByKey = detectorsByValue.getOrInsertComputed(rebuilt, () => new Map<string, MutationDetector>());
    const detector = detectorsByKey.getOrInsertComputed(
      key,
      () => new MutationDetector(rebuilt, new Snapshot(getRoots(), getOwnedObjects(rebuilt), registry)),
    );
    if (!detector.snapshot.isEmpty && !detectors.includes(detector)) detectors.push(detector);
  }

  private constructor(rebuilt: DeserializedValue, snapshot: Snapshot) {
    this.rebuilt = rebuilt;
    this.snapshot = snapshot;
  }

  /** Marks the value as dirty if it has changed. */
  hasChanged(): boolean {
    const hasChanged = this.snapshot.findChange() !== undefined;
    this.rebuilt.isDirty ||= hasChanged;
    return hasChanged;
  }

  /** Marks the value as dirty if it has changed. Returns an error only for a write to a captured variable. */
  look(): TsworkerError | undefined {
    const change = this.snapshot.findChange();
    if (change) this.rebuilt.isDirty = true;
    if (change?.name === undefined) return undefined;
    const message = `The task changed the captured variable ${getDisplayName(change.name)}. Captured variables are copied to the worker, so the script would never see the change. Return the new value instead, or declare the variable inside the task.`;
    return new TsworkerError("CAPTURE_CHANGED", message);
  }
}

const ownedObjectsByValue = new WeakMap<DeserializedValue, Set<unknown>>();

function getOwnedObjects(rebuilt: DeserializedValue): Set<unknown> {
  return ownedObjectsByValue.getOrInsertComputed(rebuilt, ({ ownedObjects }) => new Set(ownedObjects));
}

/** The minimum read-only depth over all the parameters that receive `value`. */
function getArgumentDepth(value: unknown, { fn, args }: Invocation): number {
  if (typeof value !== "object") return 0;
  return Math.min(...args.map((arg, index) => (arg === value ? getReadOnlyDepth(fn, index) : Infinity)));
}

/** Whether every reference to `part` in the argument list is a whole argument, and none is nested in one. */
function isOnlyWholeArgument(part: DeserializedValue, { uses, value }: DeserializedValue): boolean {
  if (part.shared !== "value" || !Array.isArray(value)) return false;
  return uses.filter((other) => other === part).length === value.filter((arg) => arg === part.value).length;
}
