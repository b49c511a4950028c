import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { SerializationError } from "../values/serialization-error.ts";
import { ROOT, wrapSource, type AbstractValue } from "./flow/abstract-value.ts";
import { DefinitionResolver } from "./flow/definition-resolver.ts";
import { isUnderEmptyGuard } from "./flow/empty-guard.ts";
import { hasStableExports } from "./flow/export-stability.ts";
import { isLoadTimeCode } from "./flow/load-time.ts";
import { ModuleGraph, type Program } from "./flow/module-graph.ts";
import { getModuleSyntax, getTopLevelVariable, isExportDefinition } from "./flow/module-syntax.ts";
import { OriginTracer } from "./flow/origin-tracer.ts";
import { ProgramFlow } from "./flow/program-flow.ts";
import { getHelperName, getParent, getScript, getVariable, indexScript } from "./flow/syntax-index.ts";
import type { Script } from "./script.ts";

export type { Program };

/** Describes plain data: objects, arrays, Maps, Sets and typed arrays, without functions, accessors or `Buffer`s. */
export interface DataShape {
  /** Levels of objects: 2 for an array of flat rows, and Infinity with cycles or shared nodes. */
  depth: number;
  /** The named property keys that hold an object anywhere in the data. */
  objectKeys: ReadonlySet<string>;
}

/** A position that may mutate the data, replace it, or share it with code that is not analyzed. */
export interface PossibleWrite {
  script: Script;
  offset: number;
  /** The property name, for a plain named assignment. */
  key: string | undefined;
  /**
   * The write runs only synchronously under a top-level statement of the declaring module.
   * False for every escape, since the code that receives the reference may write at any time.
   */
  runsAtLoad: boolean;
  /** It assigns the variable, or fills a new value for it, so it leaves the variable's present value as it is. */
  isInitialization?: boolean;
}

/**
 * Lists the positions in `program` that may mutate the data in `name`. An empty list proves that no code does.
 * `name` is a top-level variable of `script`, "default", "exports.NAME", or "exports" for `module.exports`.
 */
export function findPossibleWrites(program: Program, script: Script, name: string, shape: DataShape): PossibleWrite[] {
  try {
    indexScript(script);
    // A primitive has no level, yet the variable that holds it can be reassigned.
    return new WriteFinder(program, script, name, { ...shape, depth: Math.max(shape.depth, 1) }).findWrites();
  } catch (error) {
    // A script that cannot be parsed may do anything.
    if (error instanceof SerializationError) return [{ script, offset: 0, key: undefined, runsAtLoad: false }];
    throw error;
  }
}

class WriteFinder extends ProgramFlow {
  private readonly script: Script;
  private readonly name: string;
  private readonly variable: Variable | undefined;
  private readonly tracer: OriginTracer;
  private readonly findExport: (name: string) => AnyNode | undefined;
  private readonly writes = new Map<AnyNode, PossibleWrite>();

  constructor(program: Program, script: Script, name: string, shape: DataShape) {
    const graph = new ModuleGraph(program);
    const stability = new Map<Script, boolean>();
    const isStable = (module: Script): boolean =>
      stability.getOrInsertComputed(module, () => hasStableExports(graph, module));
    const resolveImport = (node: AnyNode): AnyNode | undefined => graph.resolveImport(node, isStable);
    const variable = getTopLevelVariable(script, name);
    super(shape, new DefinitionResolver({ dataVariable: variable, resolveImport }), graph);
    this.script = script;
    this.name = name;
    this.variable = variable;
    this.tracer = new OriginTracer(this, resolveImport);
    this.findExport = (exportName) => graph.findExport(script, exportName, isStable);
  }

  findWrites(): PossibleWrite[] {
    if (this.variable) {
      this.flowToVariable(this.variable, ROOT);
      this.tracer.traceVariable(this.variable, ROOT);
    } else this.addExportedRoot();
    this.run();
    return [...this.writes.values()].sort(
      (left, right) => left.script.path.localeCompare(right.script.path) || left.offset - right.offset,
    );
  }

  reportWrite(node: AnyNode, value: AbstractValue, key?: string): void {
    if (value.kind === "module" && isExportDefinition(node)) return;
    const script = getScript(node);
    const runsAtLoad = script === this.script && isLoadTimeCode(node, this.resolver);
    const { variable } = this;
    const isInitialization =
      variable !== undefined &&
      script === this.script &&
      (getVariable(node) === variable ||
        isLoadTimeCode(node, this.resolver, (other) => isUnderEmptyGuard(other, variable)));
    this.writes.getOrInsert(node, { script, offset: node.start, key, runsAtLoad, isInitialization });
  }

  reportEscape(node: AnyNode): void {
    this.writes.set(node, { script: getScript(node), offset: node.start, key: undefined, runsAtLoad: false });
  }

  override reportInsertion(node: AnyNode, container: AbstractValue, element: AbstractValue): void {
    if (container.kind !== "data" && !container.isSource) return;
    const parent = getParent(node)!;
    const isOwned = parent.type !== "AssignmentExpression" || getParent(parent)!.type === "ExpressionStatement";
    this.tracer.trace(node, element, isOwned);
  }

  private addExportedRoot(): void {
    const { script, name } = this;
    const exportName = name === "exports" ? undefined : name.replace(/^exports\./, "");
    const exports = exportName === undefined ? ROOT : wrapSource("module", ROOT, exportName);
    this.flowToExports(script, exports);
    let isDefined = exportName === undefined && !script.isModule;
    for (const [node, definedName] of getModuleSyntax(script).exportedExpressions) {
      if (definedName === undefined ? getHelperName(node) === "toCommonJS" : definedName !== exportName) continue;
      isDefined = true;
      this.tracer.trace(node, definedName === undefined ? exports : ROOT);
      if (definedName === undefined && !isLoadTimeCode(node, this.resolver)) this.reportWrite(node, ROOT);
    }
    if (isDefined) return;
    const definition = exportName === undefined ? undefined : this.findExport(exportName);
    if (definition) this.tracer.trace(definition, ROOT);
    else this.reportEscape(script.syntax.program);
  }
}
