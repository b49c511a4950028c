import { Session, type Runtime } from "node:inspector";

/** The global variable that `withRegisters` defines, which passes references to and from evaluated expressions. */
export const REGISTERS = "__tsw_registers";

let session: Session | undefined;

/** Separate from the session that lists scripts, which skips all pauses. */
export function getSession(): Session {
  if (!session) (session = new Session()).connect();
  return session;
}

/** A session on its own thread responds synchronously, except in REPL mode, where the result is undefined. */
export function postCommand<Result>(method: string, params: object = {}): Result {
  let response: { error: Error | null; result: unknown } | undefined;
  getSession().post(method, params, (error, result) => (response = { error, result }));
  if (response?.error) throw response.error;
  return response?.result as Result;
}

/** Runs `action` while `REGISTERS` evaluates to `values`, and returns what the registers hold afterwards. */
export function withRegisters(values: unknown[], action: () => void): unknown[] {
  const registers = [...values];
  const outer: unknown = Reflect.get(globalThis, REGISTERS);
  Object.defineProperty(globalThis, REGISTERS, { value: registers, configurable: true, writable: true });
  try {
    action();
    return registers;
  } finally {
    if (outer) Reflect.set(globalThis, REGISTERS, outer);
    else Reflect.deleteProperty(globalThis, REGISTERS);
  }
}

export function evaluate(expression: string, options: object = {}): Runtime.EvaluateReturnType {
  return postCommand("Runtime.evaluate", { expression, ...options });
}
