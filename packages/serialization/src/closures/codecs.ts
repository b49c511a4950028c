import { accepting, TsworkerError } from "@tsworker/protocol";
import { getClassId } from "./class-tracker.ts";

/** How to copy the instances of a class, or the values that a factory returns. */
export interface Codec<Instance, Data> {
  /** Returns any serializable value. */
  encode(instance: Instance): Data;
  decode(data: Data): Instance;
  /** Recognizes the values that a factory returns. By default, its static type guard, such as `isDataFrame`. */
  test?(value: object): boolean;
}

type Predicate = (value: object) => unknown;

export class CodecEntry {
  readonly target: object;
  readonly codec: Codec<unknown, unknown>;

  constructor(target: object, codec: Codec<unknown, unknown>) {
    this.target = target;
    this.codec = codec;
  }
}

const parseFunction = accepting((value) => typeof value === "function", "a function");

/** The codecs of one script, by the id of their class or factory. */
export class Codecs {
  private readonly entries = new Map<string, CodecEntry>();
  private readonly predicates = new Map<string, Predicate>();
  /** Incremented by each change, so that values serialized before it are not reused. */
  revision = 0;

  add(target: object, codec: Codec<unknown, unknown>): CodecEntry {
    parseFunction(target, "class");
    for (const method of ["encode", "decode"]) parseFunction(Reflect.get(Object(codec), method), `codec.${method}`);
    const [id, entry, predicate] = [getClassId(target), new CodecEntry(target, codec), getPredicate(target, codec)];
    this.entries.set(id, entry);
    if (predicate) this.predicates.set(id, predicate);
    else this.predicates.delete(id);
    this.revision += 1;
    return entry;
  }

  /** A subclass does not inherit a codec, since it may have more state than the codec encodes. */
  findForInstance(value: object): CodecEntry | undefined {
    if (this.entries.size === 0) return undefined;
    const entry = this.findByPredicate(value);
    if (entry) return entry;
    const target: unknown = (Object.getPrototypeOf(value) as object | null)?.constructor;
    return typeof target === "function" ? this.entries.get(getClassId(target)) : undefined;
  }

  /** The codec of a value that a factory returned, which may be a plain object or a Proxy. */
  findByPredicate(value: object): CodecEntry | undefined {
    if (this.predicates.size === 0 || typeof value === "function") return undefined;
    for (const [id, predicate] of this.predicates) if (predicate(value)) return this.entries.get(id);
    return undefined;
  }

  all(): CodecEntry[] {
    return [...this.entries.values()];
  }
}

/** Undefined for a class, whose instances are recognized by their prototype. */
function getPredicate(target: object, codec: Codec<unknown, unknown>): Predicate | undefined {
  if (codec.test !== undefined) {
    parseFunction(Reflect.get(codec, "test"), "codec.test");
    return (value) => codec.test!(value);
  }
  if (isConstructor(target)) return undefined;
  const guardNames = Object.getOwnPropertyNames(target).filter(
    (key) => /^is[A-Z]/.test(key) && typeof Reflect.get(target, key) === "function",
  );
  if (guardNames.length === 1) return (value) => (target as Record<string, Predicate>)[guardNames[0]!]!(value);
  const name = (target as { name: string }).name || "The function";
  throw new TsworkerError(
    "INVALID_OPTION",
    `${name} is a factory, not a class, so the values that it returns cannot be recognized. Add test: (value) => boolean to the codec.`,
  );
}

function isConstructor(target: object): boolean {
  const prototype: unknown = Reflect.get(target, "prototype");
  if (typeof prototype !== "object" || prototype === null) return false;
  const source = Function.prototype.toString.call(target);
  return Reflect.ownKeys(prototype).length > 1 || /^class\b|\bthis\b|\[native code\]/.test(source);
}
