import { inspectClosure } from "../analysis/inspect-closure.ts";
import type { ClosureInspection } from "../analysis/inspect-closure.ts";
import { inspectFunction } from "../analysis/inspector.ts";
import { getScriptById } from "../analysis/script.ts";
import { getVariableCell, isSameVariable, type Cell } from "../analysis/variable-accessor.ts";
import { getWeakStores } from "../analysis/weak-fields.ts";
import { getClassId, referenceCache } from "../closures/class-tracker.ts";
import { getDeclarationKey } from "../closures/closure-cell-ids.ts";
import { getEncodedCode, getParentClass } from "../closures/describe-closure.ts";
import { isShipped, type Closure, type Variable } from "../closures/descriptors.ts";
import { findBuiltIn, findInConsole, findInOwnModule } from "../closures/find-export.ts";
import { linkRequestedModules, linkVariable, readCapturedVariable } from "../closures/link-variables.ts";
import { classifyScript } from "../modules/classify.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { isMockFunction } from "../modules/vitest-runner.ts";
import { listWrappedValues } from "./node-types.ts";
import { ReachedCode } from "./reached-code.ts";
import { PARENT_LINK } from "./state-format.ts";

/** What stays true of a function in module state, so that the inspector is asked only once. */
export type FunctionInfo = { origin: "user" | "package" | "built-in" } & (
  | { kind: "reference" | "unknown" }
  | { kind: "wrapper"; wrapped: unknown[] }
  | { kind: "closure"; isClass: boolean; describe(): ClosureNode }
);

interface ClosureNode {
  /** Lists only the linked variables. Undefined if the function cannot be rebuilt, for the reason in `rejection`. */
  closure: Closure | undefined;
  rejection: string | undefined;
  /** Its parent class, and the constants that it captures. */
  links: [name: string, value: unknown][];
  /** The reassigned variables that it captures. Functions that share a variable get the same cell. */
  cells: [name: string, cell: Cell][];
  reached: ReachedCode;
}

export class FunctionInfos {
  private readonly registry: CodeRegistry;
  private readonly infos = new WeakMap<object, FunctionInfo>();
  private readonly cellsByDeclaration = new Map<string, WeakRef<Cell>[]>();

  constructor(registry: CodeRegistry) {
    this.registry = registry;
  }

  get(fn: object): FunctionInfo {
    return this.infos.getOrInsertComputed(fn, () => this.create(fn));
  }

  private create(fn: object): FunctionInfo {
    if (isMockFunction(fn)) return { kind: "unknown", origin: "user" };
    const known = referenceCache.get(fn);
    const isExternal = known?.kind === "imported" && !isShipped(known.module);
    const wrapped = isExternal || findInConsole(fn) ? undefined : listWrappedValues(fn);
    if (wrapped) return { kind: "wrapper", origin: "user", wrapped };
    const internals = inspectFunction(fn);
    const script = internals.location && getScriptById(internals.location.scriptId);
    const origin = !script ? "built-in" : classifyScript(script) === "package" ? "package" : "user";
    if (isExternal || !script)
      return { kind: isExternal || findBuiltIn(this.registry, fn) ? "reference" : "unknown", origin };
    const inspection = inspectClosure(fn, internals);
    if (!inspection) return { kind: "unknown", origin };
    if (origin === "package" && findInOwnModule(this.registry, fn, inspection.analysis, internals, inspection.isClass))
      return { kind: "reference", origin };
    // Its WeakMaps must be known as private fields before they are captured as module state.
    if (inspection.isClass) getWeakStores(fn);
    let node: ClosureNode | undefined;
    return {
      kind: "closure",
      origin,
      isClass: inspection.isClass,
      describe: () => (node ??= this.describe(fn, inspection)),
    };
  }

  private describe(fn: object, inspection: ClosureInspection): ClosureNode {
    const { registry } = this;
    const { analysis, isClass } = inspection;
    const reached = new ReachedCode();
    const context = { registry, reached };
    const node: ClosureNode = { closure: undefined, rejection: analysis.rejection, links: [], cells: [], reached };
    const variables: Variable[] = [];
    reached.addFunction(fn, analysis);
    linkRequestedModules(analysis, context);
    if (isClass) node.links.push([PARENT_LINK, getParentClass(fn)]);
    for (const free of analysis.freeVariables) {
      const found = readCapturedVariable(free, inspection, context);
      if (found === "global") continue;
      const linked = found && linkVariable(fn, free, found, analysis, context);
      if (linked) variables.push(linked);
      else if (
        !found ||
        free.assignedInFunction ||
        (free.isAssignedAnywhere && classifyScript(analysis.script) === "entry")
      )
        node.cells.push([
          free.name,
          this.getSharedCell(getDeclarationKey(analysis, free), getVariableCell(fn, free.name)),
        ]);
      else node.links.push([free.name, found.value]);
    }
    if (node.rejection !== undefined) return node;
    node.closure = {
      kind: "closure",
      code: getEncodedCode(registry, analysis),
      name: String(Reflect.get(fn, "name")),
      variables,
      properties: [],
      asClass: isClass ? { origin: getClassId(fn), parent: null, prototypeProperties: [] } : undefined,
    };
    return node;
  }

  private getSharedCell(declarationKey: string, cell: Cell): Cell {
    const cells = (this.cellsByDeclaration.get(declarationKey) ?? []).flatMap((reference) => reference.deref() ?? []);
    const shared = cells.find((other) => isSameVariable(other, cell));
    if (!shared)
      this.cellsByDeclaration.set(
        declarationKey,
        [...cells, cell].map((other) => new WeakRef(other)),
      );
    return shared ?? cell;
  }
}
