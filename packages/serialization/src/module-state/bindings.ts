import type { AnyNode } from "acorn";
import type { Variable as DeclaredVariable } from "eslint-scope";
import { isBuiltInGlobal } from "../analysis/globals.ts";
import { findExportOrigins, getTopLevelVariables, listExportNames } from "../analysis/module-variables.ts";
import type { Script } from "../analysis/script.ts";
import { asNode, listExportedVariables, getPropertyKey, type Syntax } from "../analysis/syntax.ts";
import type { Cell } from "../analysis/variable-accessor.ts";
import { GLOBALS, IMPORT_META, isShipped, type ModuleRef, type ModuleReference } from "../closures/descriptors.ts";
import { createGlobalReference } from "../closures/find-export.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import { createGlobalCell, formatGlobalName, getHolder, type GlobalKey, type PropertyPart } from "./global-cells.ts";
import { createPropertyCell } from "./property-cell.ts";
import { EXPORT_PREFIX, getBindingKey, MODULE_EXPORTS } from "./state-format.ts";

/** A place at the top of the module state: a top-level variable, a CommonJS export or a global. */
export interface Binding {
  id: number;
  module: ModuleRef;
  name: string;
  cell: Cell;
  /** Undefined for a global, and for JSON. */
  script: Script | undefined;
  declaration: DeclaredVariable | undefined;
}

/** What `import` and `require` create in a CommonJS module. They are the worker's own. */
const LOADER_VARIABLES = new Set(["require", "__filename", "__dirname", IMPORT_META]);

/** The bindings of the script's process, and how references in code resolve to them. */
export class Bindings {
  private readonly registry: CodeRegistry;
  private readonly bindings = new Map<string, Binding>();

  constructor(registry: CodeRegistry) {
    this.registry = registry;
  }

  find(module: ModuleRef, name: string): Binding | undefined {
    return this.bindings.get(getBindingKey(module, name));
  }

  add(module: ModuleRef, script: Script | undefined, name: string, openCell: () => Cell): Binding {
    return this.bindings.getOrInsertComputed(getBindingKey(module, name), () => {
      const declaration = script && getTopLevelVariables(script.syntax).get(name);
      const cell = script?.restored && declaration && this.openExportCell(module, script, declaration);
      return { id: this.bindings.size, module, name, cell: cell ?? openCell(), script, declaration };
    });
  }

  /** The bindings of a global, or of a property of a built-in. An accessor has one for each of its functions. */
  addGlobal(path: GlobalKey[]): Binding[] {
    const holder = path.length > 1 ? getHolder(globalThis, path.slice(0, -1) as string[]) : undefined;
    const descriptor = holder && Object.getOwnPropertyDescriptor(holder, path.at(-1)!);
    const parts: PropertyPart[] =
      descriptor && "get" in descriptor ? ["get", "set"] : [descriptor?.enumerable ? "enumerable" : "value"];
    return parts
      .map((part) => formatGlobalName(path, part))
      .map((name) => this.add(createGlobalReference([]).module, undefined, name, () => createGlobalCell(name)));
  }

  /** The bindings that code can reach through `from`, if it reads the properties at `memberPath` from it. */
  resolve({ module, path, variable, interop }: ModuleReference, memberPath: string[] = []): Binding[] {
    const fullPath = [...path, ...memberPath];
    if (module.id === GLOBALS) return this.resolveGlobal(fullPath);
    if (!isShipped(module)) return [];
    if (variable === undefined) return this.resolveExport(module, fullPath, interop === "default-is-module");
    if (variable === "exports") return this.resolveExport(module, memberPath, false);
    if (variable === "module")
      return memberPath[0] === "exports" ? this.resolveExport(module, memberPath.slice(1), false) : [];
    const binding = LOADER_VARIABLES.has(variable) ? undefined : this.find(module, variable);
    return binding ? [binding] : [];
  }

  /** `vi.spyOn` replaces an export without assigning its variable, so only the namespace shows that. */
  private openExportCell(module: ModuleRef, { syntax }: Script, declaration: DeclaredVariable): Cell | undefined {
    const [name] = [...listExportedVariables(syntax)].find(([, variable]) => variable === declaration) ?? [];
    const namespace = this.registry.modules.getLoadedExports(module) as object | undefined;
    return namespace && name !== undefined ? createPropertyCell(namespace, [name], true) : undefined;
  }

  private resolveGlobal(path: string[]): Binding[] {
    const [name] = path;
    if (name === undefined) return [];
    if (!isBuiltInGlobal(name)) return this.addGlobal([name]);
    return path.length === 1 || name === "process" || name === "console" ? [] : this.addGlobal(path);
  }

  private resolveExport(
    module: ModuleRef,
    path: string[],
    isDefaultTheModule: boolean,
    visited = new Set<string>(),
  ): Binding[] {
    const visitKey = `${module.id} ${path[0]}`;
    if (!isShipped(module) || visited.has(visitKey)) return [];
    visited.add(visitKey);
    const script = this.registry.moduleScripts.get(module.artifactKey!);
    if (!script?.isModule) {
      const skipsDefault = path[0] === "default" && (isDefaultTheModule || module.via === "import");
      return this.resolveCommonJsExport(module, script, skipsDefault ? path[1] : path[0]);
    }
    const namespace = this.registry.modules.getLoadedExports(module) as Record<string, unknown> | undefined;
    const [name, ...rest] = path;
    if (!namespace) return [];
    if (name === undefined)
      return listExportNames(namespace).flatMap((key) => this.resolveExport(module, [key], false, visited));
    return findExportOrigins(script.syntax, name).flatMap((origin) => {
      if ("variable" in origin)
        return this.add(module, script, origin.variable, () => createPropertyCell(namespace, [name], true));
      const target = resolveModuleRef(this.registry, origin, script.path);
      const exports = target && isShipped(target) ? this.registry.modules.getLoadedExports(target) : undefined;
      const isExported = !origin.isWildcard || (exports !== undefined && name in Object(exports));
      return target && isExported ? this.resolveExport(target, [...origin.path, ...rest], false, visited) : [];
    });
  }

  private resolveCommonJsExport(module: ModuleRef, script: Script | undefined, name: string | undefined): Binding[] {
    const holder = this.registry.modules.getCommonJsModule(module.id);
    if (!holder) return [];
    const exports = holder.exports as Record<string, unknown>;
    const isPlain = Object(exports) === exports && Object.getPrototypeOf(exports) === Object.prototype;
    if (name === undefined || !script || !isPlain || isMethod(exports, name))
      return [this.add(module, script, MODULE_EXPORTS, () => createPropertyCell(holder, ["exports"]))];
    const variable = findCompiledExport(script.syntax, name);
    if (variable) return [this.add(module, script, variable, () => createPropertyCell(exports, [name], true))];
    return [this.add(module, script, EXPORT_PREFIX + name, () => createPropertyCell(holder, ["exports", name]))];
  }
}

/** A function that uses `this` reaches every other export. */
function isMethod(exports: Record<string, unknown>, name: string): boolean {
  const value: unknown = Object.getOwnPropertyDescriptor(exports, name)?.value;
  const source = typeof value === "function" ? Function.prototype.toString.call(value) : "";
  return !source.startsWith("class") && /\bthis\b/.test(source);
}

/** The variable behind an export, in esbuild's `__export(target, { name: () => variable })`. */
function findCompiledExport(syntax: Syntax, name: string): string | undefined {
  const helper = getTopLevelVariables(syntax).get("__export");
  const statements = helper ? listStatements(asNode(helper.scope.block)) : [];
  for (const statement of statements) {
    const call = statement.type === "ExpressionStatement" && statement.expression;
    const table =
      call &&
      call.type === "CallExpression" &&
      call.callee.type === "Identifier" &&
      call.callee.name === "__export" &&
      call.arguments[1];
    const property =
      table && table.type === "ObjectExpression"
        ? table.properties.find((node) => getPropertyKey(node) === name)
        : undefined;
    const getter = property?.type === "Property" ? property.value : undefined;
    if (getter?.type === "ArrowFunctionExpression" && getter.body.type === "Identifier") return getter.body.name;
  }
  return undefined;
}

function listStatements(block: AnyNode): AnyNode[] {
  if (block.type === "Program" || block.type === "BlockStatement") return block.body;
  return "body" in block ? listStatements(asNode(block.body)) : [];
}
