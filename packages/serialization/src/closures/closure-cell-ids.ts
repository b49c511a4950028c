import { hash } from "node:crypto";
import type { FreeVariable, FunctionAnalysis } from "../analysis/analyze-function.ts";
import { getVariableValue } from "../analysis/inspector.ts";
import type { Script } from "../analysis/script.ts";
import { isSameVariable, openVariable } from "../analysis/variable-accessor.ts";

/** A variable as one closure sees it. */
export interface VariableCapture {
  fn: object;
  analysis: FunctionAnalysis;
  free: FreeVariable;
  /** The inspector's copy of the scope that declares it. */
  scope: Record<string, unknown>;
}

interface VariableInstance {
  id: string;
  captures: VariableCapture[];
}

/** Gives one id to each instance of a variable, since each call of a factory creates another. */
export class ClosureCellIds {
  private readonly instancesByDeclaration = new Map<string, VariableInstance[]>();
  private readonly prefix: string;
  private count = 0;

  constructor(prefix = "") {
    this.prefix = prefix;
  }

  getId(capture: VariableCapture): string {
    const instances = this.instancesByDeclaration.getOrInsert(getDeclarationKey(capture.analysis, capture.free), []);
    let instance = this.findInstance(capture);
    if (!instance) instances.push((instance = { id: `${this.prefix}${this.count++}`, captures: [] }));
    instance.captures.push(capture);
    return instance.id;
  }

  findId(capture: VariableCapture): string | undefined {
    return this.findInstance(capture)?.id;
  }

  private findInstance(capture: VariableCapture): VariableInstance | undefined {
    return this.instancesByDeclaration
      .get(getDeclarationKey(capture.analysis, capture.free))
      ?.findLast(({ captures }) => isSameInstance(captures, capture));
  }
}

const sourceHashes = new WeakMap<Script, string>();

/** Each rebuilt function is a script of its own that bears the path of the original file. */
export function getDeclarationKey({ script }: FunctionAnalysis, { declaredAt, name }: FreeVariable): string {
  if (declaredAt === undefined) return `${script.path}:${name}`;
  const scriptKey = script.isModuleOfFile
    ? script.path
    : sourceHashes.getOrInsertComputed(script, () => hash("sha256", script.source));
  return `${scriptKey}:${declaredAt}`;
}

/** Probing takes milliseconds, so the scopes' values decide wherever they can. */
function isSameInstance(captures: VariableCapture[], capture: VariableCapture): boolean {
  const [first] = captures as [VariableCapture];
  const { fn, free, scope } = capture;
  if (free.topLevel || first.fn === fn) return true;
  let sharesOwnObject = false;
  for (const name of free.constantSiblings) {
    const [earlier, current] = [getVariableValue(first.scope, name), getVariableValue(scope, name)];
    if (earlier !== undefined && !Object.is(earlier, current)) return false;
    sharesOwnObject ||= earlier !== undefined && free.freshSiblings.includes(name);
  }
  if (sharesOwnObject) return true;
  // Closures from one position in the source almost always come from different calls of a factory.
  if (captures.some(({ analysis }) => analysis === capture.analysis)) return false;
  const [cell, other] = [openVariable(first.fn, free.name), openVariable(fn, free.name)];
  if (cell && other) return isSameVariable(cell, other);
  return Object.is(getVariableValue(first.scope, free.name), getVariableValue(scope, free.name));
}
