import type { Script } from "../analysis/script.ts";
import type { Cell } from "../analysis/variable-accessor.ts";
import type { ModuleRef } from "../closures/descriptors.ts";
import type { ReachedCode } from "./reached-code.ts";
import type { StateAttachment } from "./state-format.ts";

/** The module state for some code, as it was when `capture` was called. */
export interface CapturedState {
  /** The code reaches no state, so no change in the script affects it. */
  isEmpty: boolean;
  /** It has segments that only the results of other tasks can reach. */
  hasOptionalSegments?: boolean;
  /** Whether capturing it again would give the same state. */
  isCurrent(): boolean;
  /** What to send with a task. The keys of the code artifacts that it needs are added to `artifactKeys`. */
  attach(artifactKeys: Set<string>): StateAttachment | undefined;
  /** For checkpoint keys: the required segments whose values do not follow from their modules' source. */
  listModifiedSegments(): Uint8Array[];
}

/** Module state as the serializer sees it. The script captures it, and a worker thread applies it. */
export interface ModuleState {
  /** Rises when the objects that have ids change, so that values which refer to them must be checked. */
  readonly revision: number;
  /** The id of an object that a module holds. */
  getObjectId(value: object): number | undefined;
  getObjectById(id: number): object | undefined;
  /** For a function or an unserializable value that a module holds: that module. No copy of it is sent. */
  findHolderModule(value: object): ModuleRef | undefined;
  /** The module whose namespace or exports `value` is. */
  findModule(value: object): ModuleRef | undefined;
  /** Call before serializing, whenever the user's code may have run since the last time. */
  startEpoch(): void;
  /** Whether the receiver can resolve the top-level variable `name` of a project module. `openCell` reads it here. */
  linkVariable(module: ModuleRef, script: Script, name: string, openCell: () => Cell): boolean;
  /** The top-level variable `name` of a loaded project module. */
  getVariable(module: ModuleRef, name: string): Cell;
  /** Whether `value`, which the captured `variable` holds, is a file descriptor of the script. */
  isFileDescriptor?(value: unknown, variable: string): boolean;
  /** With `hasInputs`, the task also gets results of other tasks, which may hold any code that was sent before. */
  capture(reached: ReachedCode[], hasInputs: boolean): CapturedState | undefined;
}
