import { EventEmitter } from "node:events";
import { copyInto } from "@tsworker/protocol";
import { createBlankError, ERROR_CLASSES, createQuotaError } from "./error-classes.ts";
import { createEmitter, getEmitterFlags, recordListeners } from "./event-emitters.ts";
import type { Slot } from "./format.ts";
import type { GraphReader } from "./graph-reader.ts";
import type { GraphWriter } from "./graph-writer.ts";
import { copyToArrayBuffer } from "./out-of-band-buffers.ts";
import { TEMPORAL_CLASSES } from "./temporal.ts";

/** Serializes the state that a built-in class stores outside its own properties. */
export interface Builtin<T = object, State = unknown> {
  name: string;
  prototype: object | null;
  save(value: T, writer: GraphWriter): State;
  create(state: State, reader: GraphReader): T;
  /** Adds the parts that may refer back to `value`. */
  fill?(value: T, state: State, reader: GraphReader): void;
}

/** A view's own bytes, or its range in a buffer that other parts of the value share. Without `length`, it tracks the buffer's. */
export interface ViewState {
  bytes?: Uint8Array;
  shared?: [buffer: Slot, offset: number, length?: number];
}

interface Class {
  name: string;
  prototype: object;
}
type ViewClass = Class & {
  new (buffer: ArrayBuffer, offset: number, length?: number): ArrayBufferView;
  BYTES_PER_ELEMENT?: number;
};

function defineBuiltin<T extends object, State>(
  { name, prototype }: Class,
  methods: Pick<Builtin<T, State>, "save" | "create" | "fill">,
): Builtin {
  return { name, prototype, ...methods };
}

function defineBoxed(Box: Class): Builtin {
  return defineBuiltin<object, Slot>(Box, {
    save: (value, writer) => writer.slot(Box.prototype.valueOf.call(value), "valueOf()"),
    create: (state, reader) => Object(reader.value(state)) as object,
  });
}

function defineView(
  View: Class,
  create: (buffer: ArrayBuffer, offset: number, bytes?: number) => ArrayBufferView,
): Builtin {
  return defineBuiltin<ArrayBufferView, ViewState>(View, {
    save: (value, writer) => writer.views.add(value),
    create({ bytes = new Uint8Array(), shared }, reader) {
      if (shared) return create(reader.value(shared[0]) as ArrayBuffer, shared[1], shared[2]);
      return create(copyToArrayBuffer(bytes), 0, bytes.length);
    },
  });
}

const VIEW_CLASSES = [
  ...[Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array],
  ...[Float16Array, Float32Array, Float64Array, BigInt64Array, BigUint64Array, DataView],
] as ViewClass[];

const BUILTINS: Builtin[] = [
  defineBuiltin(Object, { save: () => null, create: () => ({}) }),
  { name: "null", prototype: null, save: () => null, create: () => Object.create(null) as object },
  defineBuiltin<unknown[], number>(Array, {
    save: ({ length }) => length,
    create: (length) => new Array<unknown>(length),
  }),
  defineBuiltin<Map<unknown, unknown>, [Slot, Slot][]>(Map, {
    save: (map, writer) =>
      Array.from(Map.prototype.entries.call(map), ([key, value], index) => [
        writer.slot(key, { keyAt: index }),
        writer.slot(value, { get: key }),
      ]),
    create: () => new Map(),
    fill(map, entries, reader) {
      for (const [key, value] of entries) Map.prototype.set.call(map, reader.value(key), reader.value(value));
    },
  }),
  defineBuiltin<Set<unknown>, Slot[]>(Set, {
    save: (set, writer) =>
      Array.from(Set.prototype.values.call(set), (item, index) => writer.slot(item, { keyAt: index })),
    create: () => new Set(),
    fill(set, items, reader) {
      for (const item of items) Set.prototype.add.call(set, reader.value(item));
    },
  }),
  defineBuiltin<Date, number>(Date, {
    save: (date) => Date.prototype.getTime.call(date),
    create: (time) => new Date(time),
  }),
  defineBuiltin<RegExp, [Slot, string]>(RegExp, {
    save: ({ source, flags }, writer) => [writer.slot(source, "source"), flags],
    create: ([source, flags], reader) => new RegExp(reader.value(source) as string, flags),
  }),
  defineBuiltin<URL, string>(URL, { save: ({ href }) => href, create: (href) => new URL(href) }),
  defineBuiltin<URLSearchParams, string>(URLSearchParams, {
    save: String,
    create: (query) => new URLSearchParams(query),
  }),
  ...TEMPORAL_CLASSES.map((Class) => defineBuiltin(Class, { save: Class.toText, create: Class.fromText })),
  defineBuiltin<EventEmitter, ReturnType<typeof getEmitterFlags>>(EventEmitter, {
    save(emitter) {
      recordListeners(emitter);
      return getEmitterFlags(emitter);
    },
    create: createEmitter,
  }),
  defineBuiltin(TextEncoder, { save: () => null, create: () => new TextEncoder() }),
  defineBuiltin<ArrayBuffer, [Uint8Array, number | undefined]>(ArrayBuffer, {
    save: (buffer, writer) => [writer.views.addRange(buffer), buffer.resizable ? buffer.maxByteLength : undefined],
    create([bytes, maxByteLength]) {
      const buffer = new ArrayBuffer(bytes.length, { maxByteLength });
      copyInto(new Uint8Array(buffer), bytes);
      return buffer;
    },
  }),
  defineView(Buffer, (buffer, offset, bytes) => Buffer.from(buffer, offset, bytes)),
  ...VIEW_CLASSES.map((View) =>
    defineView(
      View,
      (buffer, offset, bytes) => new View(buffer, offset, bytes && bytes / (View.BYTES_PER_ELEMENT ?? 1)),
    ),
  ),
  ...[Boolean, Number, String, BigInt].map(defineBoxed),
  ...ERROR_CLASSES.map((Class) =>
    defineBuiltin(Class, { save: () => null, create: () => createBlankError(Class.prototype) }),
  ),
  defineBuiltin<DOMException, [string, string]>(DOMException, {
    save: ({ message, name }) => [message, name],
    create: ([message, name]) => new DOMException(message, name),
  }),
  defineBuiltin<QuotaExceededError, Parameters<typeof createQuotaError>>(QuotaExceededError, {
    save: ({ message, quota, requested }) => [message, quota, requested],
    create: (state) => createQuotaError(...state),
  }),
];

export const builtinByPrototype = new Map(BUILTINS.map((entry) => [entry.prototype, entry]));
export const builtinByName = new Map(BUILTINS.map((entry) => [entry.name, entry]));
