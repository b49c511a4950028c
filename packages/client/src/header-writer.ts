import type { SerializedValue } from "@tsworker/protocol";
import {
  getConfigTracker,
  type PackageConfigTracker,
  type PackageReach,
  type StateAttachment,
} from "@tsworker/serialization";
import { SequenceCounter, type SequenceId } from "./random.ts";
import type { Session } from "./session.ts";
import type { PackedArgs, Use } from "./submitter.ts";
import { prependHeader } from "./task-header.ts";

const NO_KEYS: string[] = [];

/** Gives each of one client's tasks its `TaskHeader`, if it needs one. */
export class HeaderWriter {
  readonly sequences = new SequenceCounter();
  /** Set in a task's client. A thread cannot see the script's statements, so it uses those of the parent task. */
  captureParentConfigs: (() => string[]) | undefined;
  private readonly session: Session;
  private readonly tracker: PackageConfigTracker;
  /** Only the calls that can reach a package, by id. */
  private readonly calls = new Map<number, { reaches: PackageReach[]; configKeys: string[] }>();
  private valueReaches: WeakMap<Uint8Array, PackageReach> | undefined;

  constructor(session: Session) {
    this.session = session;
    this.tracker = getConfigTracker(session.registry);
  }

  /** `units` is the code that the call's body needs. */
  defineCall(id: number, units: Set<string>, uses: Use[]): void {
    const reach = this.tracker.getReach(units);
    const reaches = [...(reach ? [reach] : []), ...this.listValueReaches(undefined, uses)];
    if (reaches.length > 0) this.calls.set(id, { reaches, configKeys: this.captureConfigs(reaches) });
  }

  /** The call's next tasks get the configuration as it is now. */
  refreshCall(id: number): void {
    const call = this.calls.size > 0 ? this.calls.get(id) : undefined;
    if (call) call.configKeys = this.captureConfigs(call.reaches);
  }

  releaseCall(id: number): void {
    this.calls.delete(id);
  }

  /** Records the packages that a task reaches through the classes and functions in `value`. */
  recordValue(value: SerializedValue, units: Set<string>): void {
    const reach = this.tracker.getReach(units);
    if (reach && value instanceof Uint8Array) (this.valueReaches ??= new WeakMap()).set(value, reach);
  }

  /** The units of a setup function, with the configuration from which a thread learns what that function changes. */
  listSetupUnits(units: Set<string>): string[] {
    const reach = this.tracker.getReach(units);
    const key = reach && !this.captureParentConfigs ? this.tracker.captureSetupConfig(reach) : undefined;
    return key === undefined ? [...units] : [...units, key];
  }

  /** Returns `args` itself for a task that needs no header. */
  addHeader(
    call: number,
    args: PackedArgs,
    sequenceId: SequenceId | undefined,
    state: StateAttachment | undefined,
  ): PackedArgs {
    let configKeys = (this.calls.size > 0 && this.calls.get(call)?.configKeys) || NO_KEYS;
    const withUses = typeof args === "object" && args !== null && "uses" in args ? args : undefined;
    const packed = withUses ? withUses.packed : (args as SerializedValue);
    if (this.valueReaches && packed instanceof Uint8Array) {
      const argumentKeys = this.captureConfigs(this.listValueReaches(packed, withUses?.uses ?? []));
      if (argumentKeys.length > 0) configKeys = [...new Set([...configKeys, ...argumentKeys])];
    }
    if (sequenceId === undefined && configKeys.length === 0 && !state) return args;
    const bytes = prependHeader({ sequenceId, configKeys, state }, packed);
    return withUses ? { ...withUses, packed: bytes } : bytes;
  }

  private listValueReaches(packed: SerializedValue, uses: Use[]): PackageReach[] {
    if (!this.valueReaches) return [];
    return [packed, ...uses.map(({ source }) => source.payload)].flatMap(
      (value) => (value instanceof Uint8Array && this.valueReaches!.get(value)) || [],
    );
  }

  private captureConfigs(reaches: PackageReach[]): string[] {
    let keys = NO_KEYS;
    for (const reach of reaches) {
      const captured = this.captureParentConfigs?.() ?? this.tracker.captureConfig(reach);
      if (captured !== undefined) keys = [...new Set(keys.concat(captured))];
    }
    if (keys.length > 0) this.session.sendCode(keys);
    return keys;
  }
}
