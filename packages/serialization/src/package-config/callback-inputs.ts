// A function that the script gives to a package reads the script's variables, so those are configuration too.
import type { FreeVariable } from "../analysis/analyze-function.ts";
import { findScope, inspectClosure } from "../analysis/inspect-closure.ts";
import { inspectFunction, readVariable } from "../analysis/inspector.ts";
import { getScriptById } from "../analysis/script.ts";
import { classifyScript } from "../modules/classify.ts";
import { containsNode } from "./expressions.ts";
import { isObject } from "./probes.ts";

interface CallbackInput {
  free: FreeVariable;
  path: string[];
}

const inputsByFunction = new WeakMap<object, CallbackInput[]>();

/** The present values of the variables and properties that `fn` reads and that other code of the script can assign. */
export function readCallbackInputs(fn: object): [name: string, value: unknown][] {
  const inputs = inputsByFunction.getOrInsertComputed(fn, listInputs);
  const inspection = inputs.length > 0 ? inspectClosure(fn) : undefined;
  if (!inspection) return [];
  return inputs.flatMap(({ free: { name }, path }): [string, unknown][] => {
    const scope = findScope(inspection, name);
    let value = scope && readVariable(scope, name)?.value;
    for (const key of path) if (isObject(value)) value = Object.getOwnPropertyDescriptor(value, key)?.value;
    return scope && !isObject(value) ? [[[name, ...path].join("."), value]] : [];
  });
}

function listInputs(fn: object): CallbackInput[] {
  const internals = inspectFunction(fn);
  const script = internals.location && getScriptById(internals.location.scriptId);
  const analysis = script && classifyScript(script) === "entry" ? inspectClosure(fn, internals)?.analysis : undefined;
  if (!analysis) return [];
  // What a callback writes, such as a counter or the length of a log, differs on each thread.
  const hasEffects = containsNode(analysis.node, ({ type }) => /^(Assignment|Update)Expression$/.test(type));
  return analysis.freeVariables
    .filter(({ binding, isAssignedHere, declaredAt }) => !binding && !isAssignedHere && declaredAt !== undefined)
    .flatMap((free) =>
      free.members
        .filter((path) => (path.length === 0 ? free.isAssignedAnywhere : !hasEffects && path.at(-1) !== "length"))
        .map((path) => ({ free, path })),
    );
}
