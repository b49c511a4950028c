import vm from "node:vm";
import { NAME_HELPER } from "../analysis/analyze-function.ts";
import { readPrivateFields, writePrivateField } from "../analysis/private-fields.ts";
import type { Cell } from "../analysis/variable-accessor.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { createImportMeta, createModuleRequire, getImportedValue, getValueAtPath } from "../modules/imports.ts";
import type { Created, GraphReader } from "../values/graph-reader.ts";
import { markAsCopy, rebuiltScopes, referenceCache, writableClosures } from "./class-tracker.ts";
import {
  IMPORT_META,
  PARENT_CLASS,
  REBUILT_MARK,
  type Closure,
  type FunctionCode,
  type ModuleReference,
  type Variable,
} from "./descriptors.ts";

/** Something that a rebuilt function captured, and that no task may change. */
export interface Capture {
  name: string;
  read: () => unknown;
  /** The function in whose code `name` is the only way to it. */
  owner?: object;
}

/** A captured variable that holds `undefined` or `null`. A setup may fill it, and a task may use it as a cache. */
export interface EmptyVariable {
  name: string;
  key: string;
  cell: Cell;
}

export interface RebuildContext {
  emptyVariables: EmptyVariable[];
  getImport(from: ModuleReference): unknown;
  registry: CodeRegistry;
  captures: Capture[];
  /** The variables that only the functions of one value share. */
  cells: Map<string, { value: unknown }>;
  /** The keys of copied variables that one of several functions in the value assigns to. */
  isSharedMutable(key: string): boolean;
  /** Whether only the closures in this value can read `variable`, and they are arguments of one task. */
  isArgumentState(variable: Variable): boolean;
}

type Accessors = [get: () => unknown, set: (value: unknown) => void];
type Factory = (
  shared: object,
  parent: unknown,
  meta: object,
  name: typeof setName,
  require: NodeJS.Require | undefined,
) => [make: () => object, ...Accessors[]];

/** Globals that no program replaces, such as `Math`. */
const FIXED_GLOBALS = new Set(
  Object.getOwnPropertyNames(globalThis).filter((name) => /^([A-Z]|undefined$)/.test(name)),
);

const factories = new WeakMap<FunctionCode, Map<string, Factory>>();

/** Makes a function from its source, inside variables that hold what it captured. */
export function rebuildClosure(
  closure: Closure,
  reader: Pick<GraphReader, "value" | "filledValue" | "fillProperties">,
  rebuildContext: RebuildContext,
): Created {
  const { registry, captures } = rebuildContext;
  const { variables, asClass } = closure;
  const code = registry.getFunctionCode(closure.code);
  // A cache, a live export or a contested copy is one variable for every function that sees it.
  const isShared = (variable: Variable): boolean =>
    variable.kind === "copy"
      ? variable.key !== undefined && rebuildContext.isSharedMutable(variable.key)
      : variable.kind === "cache" || variable.live;
  const own = variables.filter((variable) => !isShared(variable));
  const shared = Object.create(null) as object;
  for (const variable of variables) {
    if (isShared(variable))
      Object.defineProperty(shared, variable.name, createSharedAccessors(variable, rebuildContext));
  }
  rebuiltScopes.set(shared, variables);

  const parent = asClass && reader.value(asClass.parent);
  const factory = getFactory(
    registry,
    code,
    own.map(({ name }) => name),
    own.length < variables.length,
  );
  const require = code.globals.includes("require") ? createModuleRequire(registry, code) : undefined;
  const [make, ...accessors] = factory(shared, parent, createImportMeta(registry, code), setName, require);
  own.forEach((variable, index) => {
    const [, set] = accessors[index]!;
    if (variable.kind === "import") set(rebuildContext.getImport(variable.from));
    else if (variable.kind === "copy" && variable.usedInClassDefinition) set(reader.filledValue(variable.value));
  });
  const fn = setName(make(), closure.name);
  if (variables.some(({ argumentState }) => argumentState)) writableClosures.add(fn);

  const fill = (): void => {
    for (const variable of variables) {
      // Module state may have given the variable another value since the function was created.
      if (variable.kind === "import") accessors[own.indexOf(variable)]?.[1](getImportedValue(registry, variable.from));
      if (variable.kind !== "copy") continue;
      const { name } = variable;
      const [read, set] = accessors[own.indexOf(variable)] ?? [
        () => getValueAtPath(shared, [name]),
        (value) => Reflect.set(shared, name, value),
      ];
      const value = reader.value(variable.value);
      set(value);
      if (rebuildContext.isArgumentState(variable)) {
        // The script may hold an object that it gave to the factory.
        if (typeof value === "object" && !variable.argumentState!.ownsObject && !variable.isOwner)
          captures.push({ name, read: () => value });
      } else if (variable.assigned || (typeof value === "object" && !variable.isOwner))
        captures.push({ name, read, owner: fn });
      // Its present properties have captures of their own, so only a new one is left to notice.
      if (typeof value === "function" && !referenceCache.has(value))
        captures.push({ name, read: () => Object.keys(value).length });
    }
    const fillProperties = (holder: object, holderName: string, properties: Closure["properties"]): void => {
      reader.fillProperties(holder, properties);
      for (const key of properties.map(([slot]) => reader.value(slot) as PropertyKey)) {
        const read = (): unknown => Object.getOwnPropertyDescriptor(holder, key)?.value;
        captures.push({ name: `${holderName}.${String(key)}`, read });
      }
    };
    fillProperties(fn, closure.name, closure.properties);
    if (!asClass) return;
    const prototype = getValueAtPath(fn, ["prototype"]) as object;
    Object.setPrototypeOf(prototype, getValueAtPath(parent, ["prototype"]) ?? null);
    fillProperties(prototype, `${closure.name}.prototype`, asClass.prototypeProperties);
    for (const [name, value] of asClass.privateFields ?? []) {
      writePrivateField(fn, name, reader.value(value));
      captures.push({ name: `${closure.name}.${name}`, read: () => new Map(readPrivateFields(fn)).get(name) });
    }
    markAsCopy(fn, asClass.origin);
    captures.push({ name: `${closure.name}.prototype`, read: () => Reflect.ownKeys(prototype).length });
  };
  return { value: fn, fill };
}

function createSharedAccessors(variable: Variable, rebuildContext: RebuildContext): PropertyDescriptor {
  const { registry, cells, emptyVariables } = rebuildContext;
  if (variable.kind === "import" && variable.from.variable === undefined)
    return { get: () => getImportedValue(registry, variable.from) };
  let cell: Cell;
  if (variable.kind === "import") cell = registry.state.getVariable(variable.from.module, variable.from.variable!);
  else if (variable.kind === "copy") cell = cells.getOrInsert(variable.key!, { value: undefined });
  else {
    cell = (variable.isThreadLocal ? registry.caches : cells).getOrInsert(variable.key, { value: variable.initial });
    if (!rebuildContext.isArgumentState(variable))
      emptyVariables.push({ name: variable.name, key: variable.key, cell });
  }
  return { get: () => cell.value, set: (value: unknown) => (cell.value = value) };
}

function getFactory(registry: CodeRegistry, code: FunctionCode, names: string[], hasShared: boolean): Factory {
  const known = factories.getOrInsertComputed(code, () => new Map<string, Factory>());
  const key = `${hasShared} ${names.join()}`;
  return known.getOrInsertComputed(key, () => compile(registry, code, names, hasShared));
}

/** The source keeps the file, line and column that it had, so stack traces and source maps still apply. */
function compile(registry: CodeRegistry, code: FunctionCode, names: string[], hasShared: boolean): Factory {
  // Only `with` gives separately compiled functions one variable. It slows every name that passes through it.
  const globals = hasShared ? code.globals.filter((name) => FIXED_GLOBALS.has(name)) : [];
  const opening = [
    `${REBUILT_MARK}(function (ᐁ, ${PARENT_CLASS}, ${IMPORT_META}, ${NAME_HELPER}${code.globals.includes("require") ? ", require" : ""}) { ${hasShared ? "with (ᐁ)" : ""} return ((ᐂ) => {`,
    code.strict ? `"use strict";` : "",
    ...names.map((name) => `let ${name};`),
    ...globals.map((name) => `const ${name} = ᐂ.${name};`),
    `return [() => (${code.head}`,
  ];
  const accessors = names.map((name) => `[() => ${name}, (ᐁ) => { ${name} = ᐁ; }]`);
  const source = `${opening.join(" ")}\n${" ".repeat(code.column)}${code.source}\n), ${accessors.join()}]; })(globalThis); })`;
  const importModuleDynamically = registry.modules.createDynamicImport(code);
  return new vm.Script(source, {
    filename: code.path,
    lineOffset: code.line - 1,
    importModuleDynamically,
  }).runInThisContext() as Factory;
}

function setName<T extends object>(target: T, name: string): T {
  return Object.defineProperty(target, "name", { value: name, configurable: true });
}
