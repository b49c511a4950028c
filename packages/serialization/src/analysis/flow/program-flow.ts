import type { AnyNode, MemberExpression } from "acorn";
import type { Variable } from "eslint-scope";
import type { Script } from "../script.ts";
import { asNode } from "../syntax.ts";
import { getProperty, isTooDeep, markVisited, wrapValue, type AbstractValue } from "./abstract-value.ts";
import type { DefinitionResolver } from "./definition-resolver.ts";
import type { ModuleGraph } from "./module-graph.ts";
import {
  getDeclaredExportName,
  getModuleSyntax,
  getSpecifierName,
  isExportDefinition,
  isExportsObject,
} from "./module-syntax.ts";
import { getHelperName, getParent, getScript, indexScript, isDynamicScope } from "./syntax-index.ts";
import { ValueFlow, type ShapeBounds } from "./value-flow.ts";

/** Helpers that return a CommonJS module's exports, or a namespace that has them as `default`. */
const INTEROP_HELPER = /^(toESM|importStar|importDefault|interopRequire(Default|Wildcard))$/;

/** Extends the flow of a value across the imports and exports of a program. */
export abstract class ProgramFlow extends ValueFlow {
  protected readonly graph: ModuleGraph;
  private readonly exportedValues = new Map<Script, Set<string>>();
  private readonly enteredScripts = new Set<Script>();

  constructor(shape: ShapeBounds, resolver: DefinitionResolver, graph: ModuleGraph) {
    super(shape, resolver);
    this.graph = graph;
  }

  /** Records that the namespace or `module.exports` of `script` may be `value`. */
  flowToExports(script: Script, value: AbstractValue): void {
    if (!this.mayBeObject(value) || !markVisited(this.exportedValues, script, value)) return;
    if (isTooDeep(value)) return this.reportEscape(script.syntax.program, value);
    this.enterScript(script, value);
    for (const node of getModuleSyntax(script).exportsReads) this.flowFrom(node, value);
    for (const node of this.graph.getLoaderEscapes()) this.reportEscape(node, value);
    const namespaces = script.isModule ? [value] : [value, wrapValue("module", value, "default")];
    for (const request of this.graph.getRequestsFor(script)) {
      if (request.type !== "CallExpression") for (const namespace of namespaces) this.flowToImport(request, namespace);
      else this.flowFrom(request, value.kind === "module" && value.key === "module.exports" ? value.inner : value);
    }
  }

  override flowToVariable(variable: Variable, value: AbstractValue): void {
    const script = getScript(asNode(variable.scope.block));
    const exportName = getDeclaredExportName(variable);
    this.enterScript(script, value);
    if (exportName) this.flowToExport(script, exportName, value);
    super.flowToVariable(variable, value);
  }

  protected override flowToProperty(target: MemberExpression, value: AbstractValue): void {
    // `visitUse` has already exported the right-hand side of the assignment.
    if (!isExportsObject(target) && !isExportDefinition(target)) super.flowToProperty(target, value);
    else if (getParent(target)!.type !== "AssignmentExpression") this.reportEscape(target, value);
  }

  protected override visitUse(node: AnyNode, value: AbstractValue): void {
    const [parent, script] = [getParent(node)!, getScript(node)];
    if (parent.type === "ExportDefaultDeclaration") return this.flowToExport(script, "default", value);
    if (parent.type === "ExportSpecifier") return this.flowToExport(script, getSpecifierName(parent.exported), value);
    const { exportedExpressions, starExports } = getModuleSyntax(script);
    if (starExports.includes(node)) return this.flowToExports(script, value);
    if (exportedExpressions.has(node)) {
      const name = exportedExpressions.get(node);
      if (name !== undefined) this.flowToExport(script, name, value);
      else this.flowToExports(script, value.kind === "object" ? { ...value, kind: "module" } : value);
      // A getter or property descriptor goes nowhere else.
      if (parent.type !== "AssignmentExpression") return;
      // `exports = module.exports = ...` only renames the exports.
      const outer = getParent(parent)!;
      if (outer.type === "AssignmentExpression" && isExportsObject(outer.left)) return;
    }
    if (!INTEROP_HELPER.test(getHelperName(parent) ?? "")) return super.visitUse(node, value);
    this.flowFrom(parent, value);
    this.flowFrom(parent, wrapValue("module", value, "default"));
  }

  private flowToExport(script: Script, name: string, value: AbstractValue): void {
    this.flowToExports(script, wrapValue("module", value, name));
  }

  private flowToImport(request: AnyNode, namespace: AbstractValue): void {
    const importer = getScript(request);
    const readExport = (name: string): AbstractValue[] => getProperty(namespace, name, this.shape.objectKeys);
    if (request.type === "ImportExpression") this.flowFrom(request, wrapValue("promise", namespace));
    else if (request.type === "ExportAllDeclaration") {
      if (request.exported) this.flowToExport(importer, getSpecifierName(request.exported), namespace);
      else this.flowToExports(importer, namespace);
    } else if (request.type === "ExportNamedDeclaration") {
      for (const { local, exported } of request.specifiers)
        for (const value of readExport(getSpecifierName(local)))
          this.flowToExport(importer, getSpecifierName(exported), value);
    } else if (request.type === "ImportDeclaration") {
      for (const specifier of request.specifiers) {
        const name = specifier.type === "ImportSpecifier" ? getSpecifierName(specifier.imported) : "default";
        const values = specifier.type === "ImportNamespaceSpecifier" ? [namespace] : readExport(name);
        for (const value of values) this.flowToPattern(specifier.local, value);
      }
    }
  }

  private enterScript(script: Script, value: AbstractValue): void {
    if (this.enteredScripts.has(script)) return;
    this.enteredScripts.add(script);
    for (const node of indexScript(script).filter(isDynamicScope)) this.reportEscape(node, value);
    // The top-level variables of `node -e` and the REPL are visible to every later script.
    if (!script.isModule && script.path.includes("[eval")) this.reportEscape(script.syntax.program, value);
  }
}
