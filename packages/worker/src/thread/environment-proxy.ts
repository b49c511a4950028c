export interface VariableStore {
  read(): ReadonlyMap<string, string>;
  /** A `value` of `null` deletes the variable. */
  write(name: string, value: string | null): void;
}

/** Returns an object that behaves as `process.env` and keeps its variables in `store`. `util.inspect` shows `target`. */
export function createEnvironmentProxy(target: NodeJS.ProcessEnv, store: VariableStore): NodeJS.ProcessEnv {
  const readVariable = (name: string | symbol): string | undefined =>
    typeof name === "string" ? store.read().get(name) : undefined;
  const writeVariable = (name: string | symbol, value: unknown): boolean => {
    if (typeof name === "string") store.write(name, String(value));
    return typeof name === "string";
  };
  return new Proxy(target, {
    get: (_, name): unknown => readVariable(name) ?? Reflect.get(target, name),
    has: (_, name) => readVariable(name) !== undefined || name in target,
    ownKeys: () => [...store.read().keys()],
    getOwnPropertyDescriptor: (_, name) => {
      const value = readVariable(name);
      return value === undefined ? undefined : { value, writable: true, enumerable: true, configurable: true };
    },
    set: (_, name, value) => writeVariable(name, value),
    defineProperty: (_, name, descriptor) => "value" in descriptor && writeVariable(name, descriptor.value),
    deleteProperty: (_, name) => {
      if (typeof name === "string") store.write(name, null);
      return true;
    },
  });
}
