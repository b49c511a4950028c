// A task may mutate its arguments, and the private variables of a closure among them are part of that closure.
import type { FreeVariable, FunctionAnalysis } from "../analysis/analyze-function.ts";
import { getFactoryVariable } from "../analysis/factory-variables.ts";
import type { GraphWriter } from "../values/graph-writer.ts";
import { getDeclarationKey } from "./closure-cell-ids.ts";
import type { ArgumentState } from "./descriptors.ts";

/** A closure that a second task gets would repeat the values of the first, so only the first may write to it. */
const firstTaskIds = new WeakMap<object, number>();
const taskIdsByArguments = new WeakMap<unknown[], number>();
let nextTaskId = 0;

/** Decides which variables of the closures in one task's arguments belong to those arguments. */
export class ArgumentClosures {
  private readonly taskId: number;
  /** The values of variables that the script can still read. */
  private readonly scriptValues = new Set<unknown>();

  constructor(args: unknown[]) {
    this.taskId = taskIdsByArguments.getOrInsertComputed(args, () => nextTaskId++);
  }

  /** `fn` is the current object of `writer`, and `value` that of its variable `free`. */
  describeState(
    fn: object,
    analysis: FunctionAnalysis,
    free: FreeVariable,
    value: unknown,
    writer: GraphWriter,
  ): ArgumentState | undefined {
    const variable = getFactoryVariable(analysis, free);
    if (
      variable &&
      firstTaskIds.getOrInsert(fn, this.taskId) === this.taskId &&
      !writer.isReachedThrough(this.scriptValues)
    )
      return { ...variable, declarationKey: getDeclarationKey(analysis, free) };
    this.scriptValues.add(value);
    return undefined;
  }
}
