// The entry script is sent by value, so its enum-like objects keep their identity through tags on their copies.
import type { FreeVariable } from "../analysis/analyze-function.ts";
import type { Script } from "../analysis/script.ts";
import { classifyScript } from "../modules/classify.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { getSymbolId, isUniqueSymbol } from "../values/symbols.ts";
import { writableClosures } from "./class-tracker.ts";
import { digestTokens, listSmallProperties, readConstant } from "./constant-digest.ts";

/** In the script, the names of its constants. In a worker thread, those of their copies. */
export const constantNames = new WeakMap<object, string>();

const examinedRoots = new WeakSet<object>();
const constantsByName = new Map<string, WeakRef<object>>();
const constantFinalizer = new FinalizationRegistry<string>((name) => constantsByName.delete(name));
const useCountsByPath = new Map<string, number>();

/** If `free` is a top-level constant of the script, names its `value` and the small objects in that value's properties. */
export function registerConstant(value: object, free: FreeVariable, script: Script, registry: CodeRegistry): void {
  if (!free.topLevel || free.isAssignedAnywhere || !registry.isClientProcess || examinedRoots.has(value)) return;
  examinedRoots.add(value);
  if (classifyScript(script) !== "entry") return;
  const members = listSmallProperties(value) ?? [];
  for (const [key, member] of members) addName(member.value, `${free.name}.${String(key)}`, registry);
  addName(value, free.name, registry);
}

/** The script's constant called `name`, provided that its present contents have `digest`. */
export function findScriptConstant(name: string, digest: string, registry: CodeRegistry): object | undefined {
  const value = constantsByName.get(name)?.deref();
  return value && getConstantDigest(value, registry) === digest ? value : undefined;
}

/** Undefined unless the named object `value` has the contents that its constant had when it was named. */
export function getConstantDigest(value: object, registry: CodeRegistry): string | undefined {
  const contents = readConstant(value, registry);
  if (!contents || !constantNames.get(value)!.endsWith(contents.digest)) return undefined;
  if (contents.functions.some((fn) => writableClosures.has(fn))) return undefined;
  const getIdentity = (reference: object | symbol): string | undefined => {
    if (typeof reference !== "symbol") return constantNames.get(reference);
    return isUniqueSymbol(reference) ? getSymbolId(reference) : undefined;
  };
  return digestTokens(contents.references.map(getIdentity));
}

/** The name is the same in every run, so that a checkpoint can store it. */
function addName(value: unknown, path: string, registry: CodeRegistry): void {
  if (typeof value !== "object" || value === null || constantNames.has(value)) return;
  const contents = readConstant(value, registry);
  if (!contents) return;
  const useCount = useCountsByPath.get(path) ?? 0;
  useCountsByPath.set(path, useCount + 1);
  const name = `${path.toWellFormed()} ${useCount} ${contents.digest}`;
  constantNames.set(value, name);
  constantsByName.set(name, new WeakRef(value));
  constantFinalizer.register(value, name);
}
