import type { SerializedValue } from "@tsworker/protocol";
import {
  GraphReader,
  ReducedValue,
  type PrivateField,
  type ReducedRow,
  type CodeDescriptor,
  type ConstantTag,
  type InputUse,
  type Property,
  type ReaderHooks,
  type Slot,
} from "@tsworker/serialization";
import type { Tree } from "../tree.ts";

/** A tree with values in it. */
export type Form = Tree | Held | Form[];

export class Held {
  readonly value: unknown;

  constructor(value: unknown) {
    this.value = value;
  }
}

/** The values inside a description of code. */
export interface CodeParts {
  at(slot: Slot): Held;
  packedApart(packed: SerializedValue): Held;
  /** The same object for the same name, so that only what shares a name shows, and not the name. */
  token(name: string): Held;
}

export type DescribeCode = (description: CodeDescriptor, parts: CodeParts) => Form[];

export class CodeStandIn {
  form: Form[] = [];
  /** Leads from an instance back to its class. */
  readonly prototype = { standIn: this };
}

export class FutureStandIn {
  readonly use: InputUse;

  constructor(use: InputUse) {
    this.use = use;
  }
}

/** What cannot be read off an object that is not a plain object or a dense array. */
interface Details {
  /** Listing a typed array's keys would make a string of every index. */
  keys: [key: string | symbol, enumerable: boolean, accessors?: [getter: unknown, setter: unknown]][];
  privateFields?: [name: string, value: unknown][];
  userClass: CodeStandIn | undefined;
}

/**
 * Unpacks values with stand-ins for their code and futures, so that nothing is loaded or run. Keys and stored
 * values are made from these copies, and so do not depend on how a value travels.
 */
export class InertCopies {
  readonly details = new Map<object, Details>();
  readonly constantTags = new Map<unknown, ConstantTag>();
  private readonly describe: DescribeCode;
  private tokens: Map<string, Held> | undefined;

  constructor(describe: DescribeCode) {
    this.describe = describe;
  }

  open(packed: SerializedValue): unknown {
    const reader = new InertReader(packed, this.hooks, this.details);
    const value = reader.read();
    for (const [row, ...tag] of reader.constantTags ?? []) this.constantTags.set(reader.value([row]), tag);
    return value;
  }

  private readonly hooks: ReaderHooks = {
    input: (use) => new FutureStandIn(use),
    prepare: () => undefined,
    create: (description, reader) => {
      const value = new CodeStandIn();
      const parts: CodeParts = {
        at: (slot) => new Held(reader.value(slot)),
        packedApart: (packed) => new Held(this.open(packed)),
        token: (name) => (this.tokens ??= new Map<string, Held>()).getOrInsertComputed(name, () => new Held({})),
      };
      return { value, fill: () => (value.form = this.describe(description as CodeDescriptor, parts)) };
    },
  };
}

/** Leaves each instance with the prototype of the built-in class that it extends. */
class InertReader extends GraphReader {
  private readonly details: InertCopies["details"];
  private builtInPrototypes: Map<object, object | null> | undefined;

  constructor(packed: SerializedValue, hooks: ReaderHooks, details: InertCopies["details"]) {
    super(packed, hooks);
    this.details = details;
  }

  override value(slot: Slot): unknown {
    const value = super.value(slot);
    if (typeof value !== "object" || value === null) return value;
    const prototype = Reflect.getPrototypeOf(value);
    if (prototype !== plainPrototypeOf(value) && !this.builtInPrototypes?.has(value))
      (this.builtInPrototypes ??= new Map()).set(value, prototype);
    return value;
  }

  override fillProperties(target: object, properties: Property[]): void {
    const userClass = (Reflect.getPrototypeOf(target) as { standIn?: CodeStandIn } | null)?.standIn;
    if (userClass) Reflect.setPrototypeOf(target, this.builtInPrototypes?.get(target) ?? plainPrototypeOf(target));
    // The placeholder of a function is not callable, so it cannot be an accessor.
    super.fillProperties(
      target,
      properties.filter(([, , , accessor]) => !accessor),
    );
    const keys: Details["keys"] = properties.map(([key, slot, enumerable, accessor]) => [
      this.value(key) as string,
      enumerable,
      accessor && [this.value(slot), this.value(accessor[0])],
    ]);
    this.details.set(target, { keys, userClass });
  }

  protected override addPrivateMembers(base: object): object {
    return base;
  }

  protected override fillPrivateFields(target: object, fields: PrivateField[]): void {
    this.details.get(target)!.privateFields = fields.map(([name, slot]) => [name, this.value(slot)]);
  }

  protected override createReduced([, reducerName, slots]: ReducedRow): object {
    return new ReducedValue(
      reducerName,
      slots.map((slot) => this.value(slot)),
    );
  }
}

function plainPrototypeOf(value: object): object {
  return Array.isArray(value) ? Array.prototype : Object.prototype;
}
