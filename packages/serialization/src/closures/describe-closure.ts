import { encode } from "@tsworker/protocol";
import type { FreeVariable, FunctionAnalysis } from "../analysis/analyze-function.ts";
import { findScope, type ClosureInspection } from "../analysis/inspect-closure.ts";
import { readPrivateFields } from "../analysis/private-fields.ts";
import { DESCRIPTOR_REJECTION } from "../module-state/file-descriptors.ts";
import { getFunctionToken, type ReachedCode } from "../module-state/reached-code.ts";
import { classifyScript } from "../modules/classify.ts";
import { computeHash, type CodeRegistry } from "../modules/code-registry.ts";
import { resolveImports } from "../modules/module-artifacts.ts";
import type { Property, Slot } from "../values/format.ts";
import type { GraphWriter } from "../values/graph-writer.ts";
import { SerializationError } from "../values/serialization-error.ts";
import type { ArgumentClosures } from "./argument-closures.ts";
import { getClassId, hasInstanceOfAnyCopy } from "./class-tracker.ts";
import { getDeclarationKey, type ClosureCellIds } from "./closure-cell-ids.ts";
import {
  getDisplayName,
  IMPORT_META,
  isShipped,
  LEXICAL_THIS,
  type Closure,
  type CodeDescriptor,
  type FunctionCode,
  type Variable,
} from "./descriptors.ts";
import { listPrimitivesRead } from "./imported-primitives.ts";
import { linkRequestedModules, linkVariable, readCapturedVariable } from "./link-variables.ts";
import { registerConstant } from "./script-constants.ts";

/** Puts a descriptor where a value would be. */
export class DescriptorWrapper {
  readonly description: CodeDescriptor;

  constructor(description: CodeDescriptor) {
    this.description = description;
  }
}

export interface LinkContext {
  registry: CodeRegistry;
  reached: ReachedCode;
}

export interface ClosureContext extends LinkContext {
  writer: GraphWriter;
  /** Identifies the variables inside functions that the functions of one value share. */
  cellIds: ClosureCellIds;
  /** Set if the value is the argument list of one task. */
  argumentClosures: ArgumentClosures | undefined;
  /** The function is a setup, or is used by one. */
  isSetup: boolean;
  /** The descriptor will be part of a checkpoint key. */
  isForCheckpoint: boolean;
  /** Called for each object and each assignable variable that is captured. */
  recordState(state: unknown): void;
}

/** Asking the inspector costs ten times as much as the rest of a submit, so the result is cached where it cannot change. */
export const inspectionCache = new WeakMap<object, ClosureInspection>();

/** Describes a function by its source, its links to modules, and the current values of its other variables. */
export function describeClosure(fn: object, inspection: ClosureInspection, context: ClosureContext): Closure {
  const { registry, writer } = context;
  const { analysis, isClass } = inspection;
  if (analysis.rejection !== undefined) throw new SerializationError(analysis.rejection);
  context.reached.addFunction(fn, analysis);
  linkRequestedModules(analysis, context);
  const variables = analysis.freeVariables.flatMap((free) => describeVariable(fn, free, inspection, context) ?? []);
  if (!inspectionCache.has(fn)) cacheIfConstant(fn, inspection, variables);
  const describeAdded = (holder: object): Property[] => writer.properties(holder, listAddedKeys(holder, fn));
  const closure: Closure = {
    kind: "closure",
    code: getEncodedCode(registry, analysis),
    name: String(Reflect.get(fn, "name")),
    variables,
    properties: describeAdded(fn),
  };
  if (!isClass) return closure;
  const asClass = {
    origin: getClassId(fn),
    parent: writer.slot(getParentClass(fn), "__proto__"),
    prototypeProperties: describeAdded(Reflect.get(fn, "prototype") as object),
    privateFields:
      analysis.staticPrivateNames.length === 0
        ? undefined
        : readPrivateFields(fn)
            .filter(([name]) => analysis.staticPrivateNames.includes(name))
            .map(([name, value]): [string, Slot] => [name, writer.slot(value, name)]),
  };
  return { ...closure, asClass };
}

export function getParentClass(userClass: object): object | null {
  return (Object.getPrototypeOf(Reflect.get(userClass, "prototype")) as object | null)?.constructor ?? null;
}

export function getEncodedCode(registry: CodeRegistry, analysis: FunctionAnalysis): Closure["code"] {
  return registry.codeBySite.getOrInsertComputed(analysis, () => {
    const { imports, needs } = resolveImports(registry, analysis.script, analysis.requests);
    const bytes = Buffer.from(encode({ path: analysis.script.path, imports, ...analysis.code } satisfies FunctionCode));
    return { hash: computeHash(bytes), bytes, needs };
  });
}

/** Whether `value` is a method or accessor that evaluating the source of `owner` defines again. */
export function isDefinedBySource(value: unknown, owner: object): boolean {
  return (
    typeof value === "function" &&
    Function.prototype.toString.call(owner).includes(Function.prototype.toString.call(value))
  );
}

function describeVariable(
  fn: object,
  free: FreeVariable,
  inspection: ClosureInspection,
  context: ClosureContext,
): Variable | undefined {
  const { name } = free;
  const { analysis } = inspection;
  const { registry, writer, reached, cellIds } = context;
  const found = readCapturedVariable(free, inspection, context);
  if (found === "global") return undefined;
  if (!found) return writer.reject("it has no value yet. Declare it above the function", { variable: name });
  const { value, scope } = found;
  const linked = linkVariable(fn, free, found, analysis, context);
  if (linked?.kind === "import" && context.isForCheckpoint && isShipped(linked.from.module) && free.binding) {
    const expected = listPrimitivesRead(value, free);
    return {
      ...linked,
      expected: expected.map(([path, primitive]) => [path, writer.slot(primitive, { variable: name })]),
    };
  }
  if (linked) return linked;

  if (registry.state.isFileDescriptor?.(value, name))
    return writer.reject(`${DESCRIPTOR_REJECTION}. Open the file in the task, or with threadLocal(() => ...)`, {
      variable: name,
    });
  const capture = { fn, analysis, free, scope };
  const argumentState = context.argumentClosures?.describeState(fn, analysis, free, value, writer);
  if (free.isAssignedAnywhere) context.recordState(getDeclarationKey(analysis, free));
  if ((value === undefined || value === null) && free.isAssignedAnywhere) {
    reached.emptyVariables.push({ free, analysis });
    const { setupCaches } = registry;
    const setupKey = context.isSetup && free.isAssignedHere ? setupCaches.getId(capture) : setupCaches.findId(capture);
    return {
      name,
      ...(argumentState && setupKey === undefined && { argumentState }),
      kind: "cache",
      key: setupKey ?? cellIds.getId(capture),
      isThreadLocal: setupKey !== undefined,
      initial: value,
    };
  }
  if (typeof value === "object" && value !== null) {
    context.recordState(value);
    registerConstant(value, free, analysis.script, registry);
  }
  reached.capturedValues.set(name, typeof value === "function" ? getFunctionToken(value) : value);
  const isRequire = typeof value === "function" && "resolve" in value && "cache" in value;
  const sent = isRequire
    ? new DescriptorWrapper({ kind: "require", code: getEncodedCode(registry, analysis) })
    : name === IMPORT_META
      ? { ...(value as object), resolve: undefined }
      : value;
  const isOwner =
    name === LEXICAL_THIS &&
    writer.hasValue(value) &&
    Object.values(Object.getOwnPropertyDescriptors(value)).some((field) => field.value === fn);
  return {
    name,
    ...(isOwner && { isOwner }),
    ...(argumentState && { argumentState }),
    kind: "copy",
    // A path starts at the last variable that the user would know.
    value: writer.slot(sent, classifyScript(analysis.script) === "package" ? name : { variable: getDisplayName(name) }),
    key: free.isAssignedAnywhere ? cellIds.getId(capture) : undefined,
    assigned: free.isAssignedHere,
    usedInClassDefinition: free.usedInClassDefinition,
  };
}

function cacheIfConstant(fn: object, inspection: ClosureInspection, variables: Variable[]): void {
  const { analysis } = inspection;
  if (variables.length < analysis.freeVariables.length || !analysis.freeVariables.every(({ isFixed }) => isFixed))
    return;
  // Only its own variables are retained, since the others may be reassigned and their old values freed.
  const scope = Object.create(null) as Record<string, unknown>;
  for (const [index, variable] of variables.entries()) {
    const { name } = variable;
    const mayChange = variable.kind === "import" ? variable.live : analysis.freeVariables[index]!.binding !== undefined;
    scope[name] = findScope(inspection, name)![name];
    if (mayChange || scope[name] === undefined) return;
  }
  inspectionCache.set(fn, { ...inspection, scopes: [scope] });
}

/** The keys that the source of `owner` does not define again: static fields, and whatever was attached later. */
function listAddedKeys(holder: object, owner: object): (string | symbol)[] {
  const builtInKeys: PropertyKey[] =
    holder === owner ? ["length", "name", "prototype", "arguments", "caller"] : ["constructor"];
  return Reflect.ownKeys(holder).filter((key) => {
    const { value, get, set, enumerable } = Object.getOwnPropertyDescriptor(holder, key) as Record<string, unknown>;
    if (builtInKeys.includes(key) || value === hasInstanceOfAnyCopy) return false;
    return enumerable === true || !isDefinedBySource(value ?? get ?? set, owner);
  });
}
