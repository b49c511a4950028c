import { EventEmitter } from "node:events";
import type { Reducer } from "./reduced-value.ts";

type Listener = (...args: unknown[]) => unknown;
type OnceArgs = [emitter: EventEmitter, eventName: string | symbol, listener: Listener];

/** The keys under which Node stores an emitter's flags, such as `captureRejections`. */
export const EMITTER_FLAG_KEYS = Object.getOwnPropertySymbols(new EventEmitter());

/** Filled when an emitter is serialized, which is before its listeners are. */
const argsByOnceWrapper = new WeakMap<object, OnceArgs>();
const listenerArrays = new WeakSet<object>();

/** The flags that `emitter` has, by the description of their key. */
export function getEmitterFlags(emitter: object): [description: string, value: boolean][] {
  return EMITTER_FLAG_KEYS.filter((key) => Object.hasOwn(emitter, key)).map((key) => [
    key.description!,
    Boolean(Reflect.get(emitter, key)),
  ]);
}

/** An emitter without its listeners, which are in ordinary properties. */
export function createEmitter(flags: [description: string, value: boolean][]): EventEmitter {
  const emitter = Object.create(EventEmitter.prototype) as EventEmitter;
  for (const [description, value] of flags) {
    const key = EMITTER_FLAG_KEYS.find((candidate) => candidate.description === description);
    if (key) Reflect.set(emitter, key, value);
  }
  return emitter;
}

export function recordListeners(emitter: EventEmitter): void {
  for (const eventName of EventEmitter.prototype.eventNames.call(emitter)) {
    const listeners = getListenerStore(emitter)[eventName];
    if (Array.isArray(listeners)) listenerArrays.add(listeners);
    for (const wrapper of EventEmitter.prototype.rawListeners.call(emitter, eventName)) {
      const { listener } = wrapper as { listener?: Listener };
      if (listener) argsByOnceWrapper.set(wrapper, [emitter, eventName, listener]);
    }
  }
}

/** The array that holds several listeners of one event has state under a symbol of Node's, so Node must create it. */
export const listenerArrayReducer: Reducer = {
  name: "listener-array",
  matchesPrototype: (prototype) => prototype === Array.prototype,
  reduce: (value) => (listenerArrays.has(value) ? { args: Array.from(value as Listener[]) } : undefined),
  create() {
    const emitter = new EventEmitter().on("event", String).on("event", String);
    return Object.assign(getListenerStore(emitter).event as Listener[], { length: 0 });
  },
  finish: (value, listeners) => void (value as unknown[]).push(...listeners),
};

/** `once` wraps a listener in a closure of Node's own, which has no source to serialize. */
export const onceListenerReducer: Reducer = {
  name: "once-listener",
  matchesPrototype: (prototype) => prototype === Function.prototype,
  reduce(value) {
    const args = argsByOnceWrapper.get(value);
    return args && { args };
  },
  create(args) {
    const [emitter, eventName, listener] = args as OnceArgs;
    let hasFired = false;
    const wrapper: Listener = (...eventArgs) => {
      if (hasFired) return undefined;
      hasFired = true;
      emitter.removeListener(eventName, wrapper);
      return listener.apply(emitter, eventArgs);
    };
    return Object.assign(wrapper, { listener });
  },
};

function getListenerStore(emitter: EventEmitter): Record<string | symbol, unknown> {
  return Reflect.get(emitter, "_events") as Record<string | symbol, unknown>;
}
