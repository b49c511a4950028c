import { TsworkerError } from "@tsworker/protocol";

/** The errors that every process has, and whose state is all in their own properties. */
export const ERROR_CLASSES: { name: string; prototype: object }[] = [
  ...[Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError, AggregateError, SuppressedError],
  ...[WebAssembly.CompileError, WebAssembly.LinkError, WebAssembly.RuntimeError],
  { name: "TsworkerError", prototype: TsworkerError.prototype },
];

export function createBlankError(prototype: object): Error {
  // Without stack frames, or Node would print this line as the source of an uncaught error.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  const error = new Error();
  Error.stackTraceLimit = stackTraceLimit;
  delete error.stack;
  return Object.setPrototypeOf(error, prototype) as Error;
}

/** An omitted `quota` or `requested` reads as null, but passing null would convert it to 0. */
export function createQuotaError(message: string, quota: unknown, requested: unknown): QuotaExceededError {
  return new QuotaExceededError(message, {
    ...(typeof quota === "number" && { quota }),
    ...(typeof requested === "number" && { requested }),
  });
}
