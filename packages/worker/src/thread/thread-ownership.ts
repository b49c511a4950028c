import { OWN_TASKS, type CodeDescriptor, type CodeRegistry } from "@tsworker/serialization";
import type { Uplink } from "./uplink.ts";

/** Syntax that reaches a built-in prototype, the global object or a module without naming a global variable. */
const INDIRECT_ACCESS = /\b(import|require|this|arguments|constructor|prototype|delete|with)\b|__|\\/;

/** An assignment to, or an increment of, anything but a plain variable. */
const PROPERTY_WRITE =
  /([\])}]|\.\s*[\w$]+)\s*((\*\*|<<|>>>?|&&|\|\||\?\?|[-+*/%&|^])?=(?![=>])|\+\+|--|\s(of|in)\b)|(\+\+|--)\s*(\(|[\w$]+\s*[.[])/;

const IMMUTABLE_GLOBALS = new Set(["undefined", "NaN", "Infinity"]);

/** Globals whose functions and constructors change nothing but their arguments. */
const STATELESS_GLOBAL =
  /^(Math|JSON|Number|String|Boolean|BigInt|Date|Map|Set|(Range|Type)?Error|(Big)?(Int|Uint|Float)\d+Array|Array|parseInt|parseFloat|isNaN|isFinite)$/;

let isClaimed = false;

/**
 * Reserves this thread for `client`, unless `descriptor` is code that cannot change the thread's global state. Call it
 * before the code loads. The worker gives a claimed thread no task of another client, and ends it with its client.
 */
export function claimThreadForCode(
  descriptor: CodeDescriptor,
  { client, registry }: { client: number; registry: CodeRegistry },
  uplink: Uplink,
): void {
  if (isClaimed || isStateless(descriptor, registry)) return;
  isClaimed = true;
  uplink.write({ type: "claimed", client });
}

/** A captured or nested value that holds code has descriptors of its own. */
function isStateless(descriptor: CodeDescriptor, registry: CodeRegistry): boolean {
  if (descriptor.kind === "imported") return descriptor.module.id === OWN_TASKS;
  if (descriptor.kind !== "closure" || descriptor.asClass) return false;
  if (descriptor.variables.some(({ kind }) => kind !== "copy")) return false;
  const code = registry.getFunctionCode(descriptor.code);
  return statelessCode.getOrInsertComputed(code, () => isStatelessSource(code.source, code.globals));
}

const statelessCode = new WeakMap<object, boolean>();

/** A conservative test on the text, which spares a new thread from loading a parser. A false negative costs a thread. */
export function isStatelessSource(source: string, globalNames: string[]): boolean {
  if (INDIRECT_ACCESS.test(source) || PROPERTY_WRITE.test(source) || /\/[/*]/.test(source)) return false;
  return globalNames.every((name) => IMMUTABLE_GLOBALS.has(name) || isOnlyCalled(source, name));
}

/** Whether each use of the global `name` is a call, such as `Number(x)` or `Math.sqrt(x)`, or a constant such as `Math.PI`. */
function isOnlyCalled(source: string, name: string): boolean {
  return STATELESS_GLOBAL.test(name) && !new RegExp(`\\b${name}\\b(?!(\\.\\w+)?\\(|\\.[A-Z\\d_]+\\b)`).test(source);
}
