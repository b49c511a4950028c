import type { FreeVariable, FunctionAnalysis } from "../analysis/analyze-function.ts";
import type { ModuleReference } from "../closures/descriptors.ts";

/** The module id in a link to whatever a computed `import()` or `require()` may load. */
export const ANY_MODULE = "any-module";

/** Stands for a function, so that what it captures can be garbage collected. */
export class FunctionToken {
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }
}

/** A use of a module or a global. With `free`, it is through that variable of a function. */
export interface VariableLink {
  from: ModuleReference;
  free?: FreeVariable;
  analysis?: FunctionAnalysis;
}

const tokens = new WeakMap<object, FunctionToken>();

export function getFunctionToken(fn: object): FunctionToken {
  return tokens.getOrInsertComputed(
    fn,
    () => new FunctionToken(String(Object.getOwnPropertyDescriptor(fn, "name")?.value)),
  );
}

/** The code that a serialized value refers to, from which the module state that it can reach follows. */
export class ReachedCode {
  /** The functions in the value itself, in the order of their appearance. The task's function is the first. */
  readonly entries = new Set<FunctionToken>();
  readonly functions = new Map<FunctionToken, FunctionAnalysis>();
  readonly links: VariableLink[] = [];
  /** The variables that functions capture by value. */
  readonly capturedValues = new Map<string, unknown>();
  /** The captured variables that hold `undefined` or `null`, and that a task may fill. */
  readonly emptyVariables: { free: FreeVariable; analysis: FunctionAnalysis }[] = [];
  /** The objects that were serialized by identity alone, by id. */
  readonly objects = new Map<number, object>();

  get isEmpty(): boolean {
    return this.functions.size + this.links.length + this.objects.size === 0;
  }

  addFunction(fn: object, analysis: FunctionAnalysis): void {
    this.functions.set(getFunctionToken(fn), analysis);
  }

  addAll(other: ReachedCode): void {
    for (const [token, analysis] of other.functions) this.functions.set(token, analysis);
    for (const [id, value] of other.objects) this.objects.set(id, value);
    for (const [name, value] of other.capturedValues) this.capturedValues.set(name, value);
    for (const link of other.links) this.links.push(link);
    this.emptyVariables.push(...other.emptyVariables);
  }

  /** Equal for code that reaches the same bindings, such as the closures from one position in the source. */
  getKey(): string {
    let key = `${this.emptyVariables.length}`;
    for (const { id } of this.functions.values()) key += ` ${id}`;
    for (const id of this.objects.keys()) key += ` #${id}`;
    for (const { from } of this.links) key += ` ${from.module.id}:${from.variable ?? from.path.join()}`;
    return key;
  }
}
