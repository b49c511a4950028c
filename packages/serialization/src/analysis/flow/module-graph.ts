import type { AnyNode } from "acorn";
import type { ImportKind } from "../../closures/descriptors.ts";
import type { Script } from "../script.ts";
import { asNode, getImportBinding, getPropertyKey } from "../syntax.ts";
import {
  getDeclaredExportName,
  getModuleSyntax,
  getSpecifierName,
  getTopLevelVariable,
  isExportsObject,
} from "./module-syntax.ts";
import { getHelperName, getScript, getVariable, isInertLiteral } from "./syntax-index.ts";

/** All loaded project scripts and entry scripts. */
export interface Program {
  scripts: Script[];
  resolve(specifier: string, importer: Script, via: ImportKind): Script | undefined;
}

/** A module, or the value at `path` in its exports. */
interface ExportPath {
  script: Script;
  via: ImportKind;
  path: string[];
}

/** Links the imports of a program to its exports. */
export class ModuleGraph {
  private readonly program: Program;
  private requestsByTarget: Map<Script | "any", AnyNode[]> | undefined;

  constructor(program: Program) {
    this.program = program;
  }

  /** The declarations and expressions that may load `script`. */
  getRequestsFor(script: Script): AnyNode[] {
    if (!this.requestsByTarget) {
      const requestsByTarget = new Map<Script | "any", AnyNode[]>();
      for (const importer of this.listScripts()) {
        for (const [node, { specifier }] of getModuleSyntax(importer).requests) {
          const target = specifier === undefined ? "any" : this.resolveRequest(node);
          if (target) requestsByTarget.getOrInsert(target, []).push(node);
        }
      }
      this.requestsByTarget = requestsByTarget;
    }
    return [script, "any" as const].flatMap((target) => this.requestsByTarget!.get(target) ?? []);
  }

  getLoaderEscapes(): AnyNode[] {
    return this.listScripts().flatMap((script) => getModuleSyntax(script).loaderEscapes);
  }

  /**
   * The expression that defines the export that `node` reads.
   * `isStable` tells whether a CommonJS module's exports keep the values that their definitions gave them.
   */
  resolveImport(node: AnyNode, isStable: (script: Script) => boolean): AnyNode | undefined {
    const exportPath = this.getExportPath(node);
    if (!exportPath) return undefined;
    const { script, via } = exportPath;
    let { path } = exportPath;
    if (!script.isModule && path[0] === "default") {
      // A default import is `module.exports` or its property `default`, depending on the loader.
      if (![...getModuleSyntax(script).exportedExpressions.values()].includes("default")) path = path.slice(1);
      else if (via === "import") return undefined;
    }
    return path.length === 1 ? this.findExport(script, path[0]!, isStable) : undefined;
  }

  /** Undefined unless the export `name` has exactly one known definition. */
  findExport(script: Script, name: string, isStable: (script: Script) => boolean): AnyNode | undefined {
    const definitions = new Set(this.listDefinitions(script, name, isStable, new Set()));
    return definitions.size === 1 ? [...definitions][0] : undefined;
  }

  private listScripts(): Script[] {
    return this.program.scripts.filter(({ path }) => !path.endsWith(".json"));
  }

  private resolveRequest(node: AnyNode): Script | undefined {
    const importer = getScript(node);
    const request = getModuleSyntax(importer).requests.get(node);
    const target = request?.specifier && this.program.resolve(request.specifier, importer, request.via);
    return target && !target.path.endsWith(".json") ? target : undefined;
  }

  private getExportPath(node: AnyNode): ExportPath | undefined {
    if (isExportsObject(node)) return { script: getScript(node), via: "require", path: [] };
    if (node.type === "MemberExpression") {
      const [object, key] = [this.getExportPath(node.object), getPropertyKey(node)];
      return object && key !== undefined ? { ...object, path: [...object.path, key] } : undefined;
    }
    if (node.type === "CallExpression") {
      const script = this.resolveRequest(node);
      return script && { script, via: "require", path: [] };
    }
    const variable = getVariable(node);
    const binding = variable && getImportBinding(variable);
    const script = binding && this.program.resolve(binding.specifier, getScript(node), binding.via);
    return script && !script.path.endsWith(".json") ? { script, via: binding.via, path: binding.path } : undefined;
  }

  /** An undefined item stands for a definition that is not known. */
  private listDefinitions(
    script: Script,
    name: string,
    isStable: (script: Script) => boolean,
    visited: Set<string>,
  ): (AnyNode | undefined)[] {
    if (visited.size === visited.add(`${name} ${script.path}`).size) return [];
    const follow = (request: AnyNode, importedName: string): (AnyNode | undefined)[] => {
      const target = this.resolveRequest(request);
      return target ? this.listDefinitions(target, importedName, isStable, visited) : [undefined];
    };
    const { exportedExpressions, starExports } = getModuleSyntax(script);
    if (!script.isModule) {
      if (!isStable(script)) return [undefined];
      const definitions = [...exportedExpressions].flatMap(([node, exportName]) =>
        exportName === undefined ? listProperties(node, name) : exportName === name ? [node] : [],
      );
      return definitions.length > 0 ? definitions : starExports.flatMap((request) => follow(request, name));
    }
    const { body } = script.syntax.program;
    for (const statement of body) {
      if (statement.type === "ExportDefaultDeclaration" && name === "default") return [statement.declaration];
      if (
        statement.type === "ExportAllDeclaration" &&
        statement.exported &&
        getSpecifierName(statement.exported) === name
      )
        return [undefined];
      if (statement.type !== "ExportNamedDeclaration") continue;
      const specifier = statement.specifiers.find(({ exported }) => getSpecifierName(exported) === name);
      if (specifier) return statement.source ? follow(statement, getSpecifierName(specifier.local)) : [specifier.local];
    }
    const variable = getTopLevelVariable(script, name);
    if (variable && getDeclaredExportName(variable) === name) return [asNode(variable.identifiers[0])];
    return body.flatMap((statement) =>
      statement.type === "ExportAllDeclaration" && !statement.exported ? follow(statement, name) : [],
    );
  }
}

/** The definitions of the export `name` in `module.exports = node`. */
function listProperties(node: AnyNode, name: string): (AnyNode | undefined)[] {
  if (getHelperName(node) === "toCommonJS") return [];
  if (node.type !== "ObjectExpression" || !isInertLiteral(node)) return [undefined];
  return node.properties.flatMap((property) =>
    property.type === "Property" && getPropertyKey(property) === name ? [property.value] : [],
  );
}
