import { TsworkerError } from "@tsworker/protocol";

const TRAPS = [
  "get",
  "set",
  "has",
  "apply",
  "construct",
  "ownKeys",
  "getPrototypeOf",
  "defineProperty",
  "deleteProperty",
  "getOwnPropertyDescriptor",
];

const unavailableValues = new WeakSet<object>();

/**
 * A placeholder for a value that the script created and that cannot be sent. Only a task that uses it fails, so code
 * that merely could reach it still runs. `onUse` is called too, since the task may catch the error.
 */
export function createUnavailableValue(
  getName: () => string,
  reason: string,
  isCallable: boolean,
  onUse: (error: TsworkerError) => void,
): object {
  const throwError = (): never => {
    const error = new TsworkerError(
      "NOT_SERIALIZABLE",
      `Cannot send the module variable ${getName()}: ${reason}. Assign it in client.setup(() => ...), or create it with threadLocal(() => ...).`,
    );
    onUse(error);
    throw error;
  };
  const value = new Proxy(
    isCallable ? function () {} : {},
    Object.fromEntries(TRAPS.map((trap) => [trap, throwError])),
  );
  unavailableValues.add(value);
  return value;
}

export function isUnavailable(value: unknown): boolean {
  return unavailableValues.has(value as object);
}
