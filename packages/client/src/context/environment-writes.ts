import { syncBuiltinESMExports } from "node:module";

let trackedEnvironment: NodeJS.ProcessEnv | undefined;
let writeCount = 0;

/**
 * Replaces `process.env` with a proxy that forwards every operation and counts the writes. Enumerating the environment
 * takes ten times as long as a submit, so a submit compares this count instead.
 */
export function trackEnvironmentWrites(): void {
  if (trackedEnvironment) return;
  trackedEnvironment = process.env = new Proxy(process.env, {
    set: (target, name, value) => countWrite(Reflect.set(target, name, value)),
    defineProperty: (target, name, descriptor) => countWrite(Reflect.defineProperty(target, name, descriptor)),
    deleteProperty: (target, name) => countWrite(Reflect.deleteProperty(target, name)),
  });
  // It writes from native code.
  process.loadEnvFile = new Proxy(process.loadEnvFile.bind(process), {
    apply: (loadEnvFile, _, [path]: [string?]) => countWrite(loadEnvFile(path)),
  });
  allowStructuredClone(trackedEnvironment);
  // For `import { env } from "node:process"`.
  syncBuiltinESMExports();
}

/** Returns NaN, which equals no earlier count, if `process.env` is not the proxy. */
export function getEnvironmentWriteCount(): number {
  return process.env === trackedEnvironment ? writeCount : NaN;
}

/** Keeps `structuredClone(process.env)` working, although a proxy cannot be cloned. */
export function allowStructuredClone(environment: NodeJS.ProcessEnv): void {
  globalThis.structuredClone = new Proxy(structuredClone, {
    apply: (clone, receiver, args: unknown[]): unknown =>
      Reflect.apply(clone, receiver, args[0] === environment ? args.with(0, { ...environment }) : args),
  });
}

function countWrite<Result>(result: Result): Result {
  writeCount += 1;
  return result;
}
