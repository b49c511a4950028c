import { types } from "node:util";
import { isMockFunction } from "../modules/vitest-runner.ts";
import { LEXICAL_THIS } from "../closures/descriptors.ts";
import { readLexicalThis } from "./frame-evaluation.ts";
import { analyzeFunction, type FunctionAnalysis } from "./analyze-function.ts";
import { inspectFunction, lookUpVariable, type FunctionInternals } from "./inspector.ts";
import { getScriptById, type Script } from "./script.ts";

/** What the inspector and the source say about a function that has source of its own. */
export interface ClosureInspection {
  analysis: FunctionAnalysis;
  scopes: FunctionInternals["scopes"];
  isClass: boolean;
}

const MOCK_REJECTION =
  "it is a mock function, and the calls that it records on a worker would be lost. Use a plain function in its place";

/** Undefined for a native or bound function, and for one that Node defines. */
export function inspectClosure(fn: object, { location, scopes } = inspectFunction(fn)): ClosureInspection | undefined {
  const script = location && getScriptById(location.scriptId);
  const text = Function.prototype.toString.call(fn);
  if (!script || text.endsWith("{ [native code] }")) return undefined;
  // The getter of an export is Vite's code, which the restored source lacks.
  if (script.restored && /^\(\) => \{ try \{ return \S+ \} catch \{\} \}$/.test(text)) return undefined;
  const analysis = analyzeFunction(script, location, text);
  if (isMockFunction(fn))
    return { analysis: { ...analysis, freeVariables: [], rejection: MOCK_REJECTION }, scopes, isClass: false };
  const thisScopes = analysis.capturesThis ? [{ [LEXICAL_THIS]: readLexicalThis(fn) }] : [];
  return {
    analysis,
    scopes: [...thisScopes, ...addImportAliases(script, scopes)],
    isClass: analysis.isClass || isConstructorFunction(fn, analysis),
  };
}

/** The scope that declares `name`, unless that is the global object. */
export function findScope({ scopes }: ClosureInspection, name: string): Record<string, unknown> | undefined {
  return scopes.find((scope) => scope !== globalThis && name in scope);
}

/** Gives values to the named imports that exist only in the restored source of a Vitest module. */
function addImportAliases({ restored }: Script, scopes: ClosureInspection["scopes"]): ClosureInspection["scopes"] {
  if (!restored) return scopes;
  const aliases = Object.create(null) as Record<string, unknown>;
  for (const [alias, [namespaceVariable, exportName]] of restored.importAliases) {
    const get = (): unknown => Reflect.get(lookUpVariable(scopes, namespaceVariable)!.value as object, exportName);
    Object.defineProperty(aliases, alias, { get });
  }
  return [aliases, ...scopes];
}

function isConstructorFunction(fn: object, { usesThis }: FunctionAnalysis): boolean {
  const prototype: unknown = Reflect.get(fn, "prototype");
  if (typeof prototype !== "object" || prototype === null || types.isGeneratorFunction(fn)) return false;
  return usesThis || Object.keys(prototype).length > 0;
}
