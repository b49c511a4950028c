import { isAbsolute } from "node:path";
import type { FunctionAnalysis } from "../analysis/analyze-function.ts";
import { GLOBALS } from "../closures/descriptors.ts";
import { classifyFile } from "../modules/classify.ts";
import { listLoadedModules } from "../modules/loaded-modules.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import { SerializationError } from "../values/serialization-error.ts";
import type { Binding } from "./bindings.ts";
import { isUnsetGlobal, listPatches, watchPatchTargets } from "./built-in-patches.ts";
import { areItemsEqual } from "./facets.ts";
import type { ProjectProgram } from "./project-program.ts";
import { ANY_MODULE, type ReachedCode, type VariableLink } from "./reached-code.ts";
import { getBindingLabel, MODULE_EXPORTS } from "./state-format.ts";
import type { StateTracker, TrackedBinding } from "./state-tracker.ts";

/** What may reach a binding: the task's code, a module that it loads by a computed name, or another task's result. */
type Route = "code" | "computed-request" | "input";

const labelsByAnalysis = new WeakMap<FunctionAnalysis, Map<string, string>>();

/** These stay in every manifest, so that a worker restores its built-in after the script has. */
const patchesByTracker = new WeakMap<StateTracker, Set<Binding>>();

/** The names by which a function refers to bindings, where they differ from the bindings' own. */
export function getBindingLabels(analysis: FunctionAnalysis): Map<string, string> | undefined {
  return labelsByAnalysis.get(analysis);
}

/** The bindings that some code can reach, with the values that they had when it was constructed. */
export class Reach {
  readonly bindings = new Map<TrackedBinding, Route>();
  private readonly tracker: StateTracker;
  private readonly program: ProjectProgram;
  private readonly patches: Set<Binding>;
  private readonly found = new Set<Binding>();
  /** Each returns false once another binding may be reachable. */
  private readonly conditions: (() => boolean)[] = [];
  private hasComputedRequest = false;
  private hasAllGlobals = false;

  /** All of the code that `reached` leads to is added to `code`. */
  constructor(tracker: StateTracker, reached: ReachedCode[], code: ReachedCode, hasInputs: boolean) {
    this.tracker = tracker;
    this.program = tracker.program;
    this.patches = patchesByTracker.getOrInsertComputed(tracker, () => new Set());
    this.addPatches();
    for (const part of reached) this.addCode(part, code);
    this.trackFound("code", code);
    if (this.hasComputedRequest) {
      this.addProjectExports();
      this.trackFound("computed-request", code);
    }
    if (hasInputs) this.addTracked(code);
  }

  /** Whether it has neither bindings nor conditions. */
  get isStatic(): boolean {
    return this.conditions.length === 0 && this.listSent().length === 0;
  }

  isCurrent(): boolean {
    const { tracker } = this;
    if (this.program !== tracker.program) return false;
    for (const isMet of this.conditions) if (!isMet()) return false;
    for (const tracked of this.bindings.keys()) if (!tracker.isCurrent(tracked)) return false;
    return true;
  }

  /** A built-in that was never patched is only watched in the script, in case it is patched later. */
  listSent(): TrackedBinding[] {
    return [...this.bindings.keys()].filter(({ binding }) => !isBuiltInProperty(binding) || this.patches.has(binding));
  }

  private addPatches(): void {
    const { patchTargets } = this.program;
    if (patchTargets.length > 0) this.conditions.push(watchPatchTargets(patchTargets));
    for (const path of listPatches(patchTargets))
      for (const binding of this.tracker.bindings.addGlobal(path)) this.patches.add(binding);
    for (const binding of this.patches) this.found.add(binding);
  }

  private addCode(part: ReachedCode, code: ReachedCode): void {
    code.addAll(part);
    for (const link of part.links) for (const binding of this.resolveLink(link)) this.found.add(binding);
    for (const value of part.objects.values()) {
      const holder = this.tracker.findHolder(value);
      if (holder) this.found.add(holder.binding);
    }
  }

  /** Tracks the bindings that were found since the last call, and those that they lead to. */
  private trackFound(route: Route, code: ReachedCode): void {
    const { tracker } = this;
    for (const binding of this.found.values().drop(this.bindings.size)) {
      const tracked = tracker.track(binding);
      this.bindings.set(tracked, route);
      if (isBuiltInProperty(binding) && !isUnsetGlobal(binding.name, binding.cell.value)) this.patches.add(binding);
      this.addCode(tracked.segment.reached, code);
      // An object that the script has moved here is matched on the worker through the export that it came from.
      if (!tracked.isLarge)
        for (const value of tracked.segment.objects.keys())
          for (const holder of tracker.listHolders(value, true)) this.found.add(holder);
    }
  }

  /** The results of other tasks may hold any code that was sent before. */
  private addTracked(code: ReachedCode): void {
    const { tracker } = this;
    for (const binding of [...tracker.tracked.keys()]) {
      if (this.found.has(binding)) continue;
      const tracked = tracker.track(binding);
      this.bindings.set(tracked, "input");
      code.addAll(tracked.segment.reached);
    }
    const trackedCount = tracker.tracked.size;
    this.conditions.push(() => trackedCount === tracker.tracked.size);
  }

  private addProjectExports(): void {
    const { registry, bindings } = this.tracker;
    for (const { id, via } of listLoadedModules().values()) {
      if (!isAbsolute(id) || id === import.meta.filename || classifyFile(id) !== "project") continue;
      try {
        const module = resolveModuleRef(registry, { specifier: id, via }, id);
        for (const binding of module ? bindings.resolve({ kind: "imported", module, path: [] }) : [])
          this.found.add(binding);
      } catch (error) {
        // A module that cannot be sent fails the task only if the task loads it.
        if (!(error instanceof SerializationError)) throw error;
      }
    }
  }

  private listAllGlobals(): Binding[] {
    if (this.hasAllGlobals) return [];
    this.hasAllGlobals = true;
    const keys = Reflect.ownKeys(globalThis);
    this.conditions.push(() => areItemsEqual(Reflect.ownKeys(globalThis), keys));
    // One that the script has deleted must be deleted on the worker too.
    const earlier = this.tracker.tracked
      .keys()
      .filter(({ module, name }) => module.id === GLOBALS && !name.includes("."));
    return [...this.program.listGlobalKeys().flatMap((key) => this.tracker.bindings.addGlobal([key])), ...earlier];
  }

  private resolveLink({ from, free, analysis }: VariableLink): Binding[] {
    if (from.module.id === ANY_MODULE) this.hasComputedRequest = true;
    if (from.module.id === ANY_MODULE || (from.module.id === GLOBALS && from.path.length === 0))
      return this.listAllGlobals();
    if (!free || !analysis) return this.tracker.bindings.resolve(from);
    const labels = labelsByAnalysis.getOrInsertComputed(analysis, () => new Map());
    const isModuleObject = from.path.length === 0 && (from.variable === undefined || from.variable === "exports");
    return free.members.flatMap((memberPath) => {
      const bindings = this.tracker.bindings.resolve(from, memberPath);
      const [only] = bindings.length === 1 && bindings[0]!.name !== MODULE_EXPORTS ? bindings : [];
      if (only && (!isModuleObject || memberPath.length > 0))
        labels.set(isModuleObject ? `${free.name}.${memberPath[0]}` : free.name, getBindingLabel(only.name));
      else if (bindings[0]?.name === MODULE_EXPORTS) labels.set(free.name, getBindingLabel(MODULE_EXPORTS));
      return bindings;
    });
  }
}

function isBuiltInProperty({ module, name }: Binding): boolean {
  return module.id === GLOBALS && name.includes(".");
}
