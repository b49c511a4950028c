import { EventEmitter } from "node:events";
import {
  createBlankError,
  createEmitter,
  createQuotaError,
  ERROR_CLASSES,
  getEmitterFlags,
  ReducedValue,
  TEMPORAL_CLASSES,
  tracksLength,
} from "@tsworker/serialization";
import { countIn, listIn, textIn, type Tree } from "../tree.ts";

export interface StateWriter {
  slot(value: unknown): Tree;
  /** Adds bytes to those that follow the value's tree, and returns their number. */
  append(bytes: Uint8Array): number;
}

export interface StateReader {
  value(slot: Tree): unknown;
  /** The next bytes of those that follow the tree, in a buffer of their own. */
  take(length: number): Uint8Array<ArrayBuffer>;
}

/** How the state of a built-in class is stored. Stored checkpoints rely on each entry: add kinds, and change none. */
export interface Kind<T = object> {
  name: string;
  prototype: object | null;
  save(value: T, writer: StateWriter): Tree[];
  create(state: Tree[], reader: StateReader): T;
  /** Adds what may refer back to the object itself. */
  fill?(value: T, state: Tree[], reader: StateReader): void;
}

type Class = Pick<Kind, "name" | "prototype">;
type View = ArrayBufferView & { length?: number };
type ViewClass = Class & (new (buffer: ArrayBuffer, offset: number, length?: number) => View);

function kind<T extends object>({ name, prototype }: Class, methods: Omit<Kind<T>, keyof Class>): Kind {
  return { name, prototype, ...methods };
}

function stateless(Class: Class, create: () => object): Kind {
  return kind(Class, { save: () => [], create });
}

function boxed(Class: Class): Kind {
  return kind(Class, {
    save: (value, writer) => [writer.slot(Class.prototype!.valueOf.call(value))],
    create: ([slot], reader) => Object(reader.value(slot)) as object,
  });
}

function view(Class: Class, create: (...args: ConstructorParameters<ViewClass>) => View): Kind {
  return kind<View>(Class, {
    save: (value, writer) => [
      writer.slot(value.buffer),
      value.byteOffset,
      tracksLength(value) ? null : (value.length ?? value.byteLength),
    ],
    create: ([buffer, offset, length], reader) =>
      create(reader.value(buffer) as ArrayBuffer, countIn(offset), length === null ? undefined : countIn(length)),
  });
}

const VIEW_CLASSES = "Int8 Uint8 Uint8Clamped Int16 Uint16 Int32 Uint32 Float16 Float32 Float64 BigInt64 BigUint64"
  .split(" ")
  .map((element) => Reflect.get(globalThis, `${element}Array`) as ViewClass);

const KINDS: Kind[] = [
  stateless(Object, () => ({})),
  stateless({ name: "null", prototype: null }, () => Object.create(null) as object),
  // Its items follow its length, unless it has holes, other keys or a class, and so lists them as properties.
  kind<unknown[]>(Array, {
    save: ({ length }) => [length],
    create: (state) => (state.length > 1 ? [] : new Array<unknown>(countIn(state[0]))),
    fill(array, state, reader) {
      for (let at = 1; at < state.length; at++) array.push(reader.value(state[at]));
    },
  }),
  kind<Map<unknown, unknown>>(Map, {
    save: (map, writer) => [...Map.prototype.entries.call(map)].flat().map((part) => writer.slot(part)),
    create: () => new Map(),
    fill(map, state, reader) {
      for (let at = 0; at < state.length; at += 2) map.set(reader.value(state[at]), reader.value(state[at + 1]));
    },
  }),
  kind<Set<unknown>>(Set, {
    save: (set, writer) => Array.from(Set.prototype.values.call(set), (item) => writer.slot(item)),
    create: () => new Set(),
    fill(set, state, reader) {
      for (const slot of state) set.add(reader.value(slot));
    },
  }),
  kind<Date>(Date, { save: (date) => [Date.prototype.getTime.call(date)], create: ([time]) => new Date(Number(time)) }),
  kind<RegExp>(RegExp, {
    save: ({ source, flags }) => [source, flags],
    create: ([source, flags]) => new RegExp(textIn(source), textIn(flags)),
  }),
  kind<URL>(URL, { save: ({ href }) => [href], create: ([href]) => new URL(textIn(href)) }),
  kind<URLSearchParams>(URLSearchParams, {
    save: (query) => [String(query)],
    create: ([query]) => new URLSearchParams(textIn(query)),
  }),
  ...TEMPORAL_CLASSES.map((Class) =>
    kind(Class, { save: (value) => [Class.toText(value)], create: ([text]) => Class.fromText(textIn(text)) }),
  ),
  kind<EventEmitter>(EventEmitter, {
    save: getEmitterFlags,
    create: (flags) => createEmitter(flags.map(listIn).map(([name, value]) => [textIn(name), value === true])),
  }),
  kind<ReducedValue>(
    { name: "reduced", prototype: ReducedValue.prototype },
    {
      save: ({ reducerName, args }, writer) => [reducerName, ...args.map((arg) => writer.slot(arg))],
      create: ([reducerName]) => new ReducedValue(textIn(reducerName), []),
      fill: ({ args }, state, reader) => void args.push(...state.slice(1).map((slot) => reader.value(slot))),
    },
  ),
  stateless(TextEncoder, () => new TextEncoder()),
  kind<ArrayBuffer>(ArrayBuffer, {
    save: (buffer, writer) => [writer.append(new Uint8Array(buffer)), buffer.resizable ? buffer.maxByteLength : null],
    create([length, most], reader) {
      const bytes = reader.take(countIn(length));
      if (most === null) return bytes.buffer;
      const buffer = new ArrayBuffer(bytes.length, { maxByteLength: countIn(most) });
      new Uint8Array(buffer).set(bytes);
      return buffer;
    },
  }),
  view(Buffer, (...args) => Buffer.from(...args)),
  ...[...VIEW_CLASSES, DataView].map((Class: ViewClass) => view(Class, (...args) => new Class(...args))),
  ...[Boolean, Number, String, BigInt].map(boxed),
  ...ERROR_CLASSES.map((Class) => stateless(Class, () => createBlankError(Class.prototype))),
  kind<DOMException>(DOMException, {
    save: ({ message, name }) => [message, name],
    create: ([message, name]) => new DOMException(textIn(message), textIn(name)),
  }),
  kind<QuotaExceededError>(QuotaExceededError, {
    save: ({ message, quota, requested }, writer) => [message, writer.slot(quota), writer.slot(requested)],
    create: ([message, quota, requested], reader) =>
      createQuotaError(textIn(message), reader.value(quota), reader.value(requested)),
  }),
];

export const kindByPrototype = new Map(KINDS.map((entry) => [entry.prototype, entry]));
export const kindByName = new Map(KINDS.map((entry) => [entry.name, entry]));
