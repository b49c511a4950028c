/** The root, one row for each object, the key lists that plain objects share, and the rows that are not extensible. */
export type Graph = [
  root: Slot,
  rows: Row[],
  shapes: string[][],
  integrityLevels?: [row: number, IntegrityLevel][],
  constantTags?: [row: number, ...ConstantTag][],
];

/** Marks a copy of a constant of the script. With `digest`, the receiver may use its own object of that digest instead. */
export type ConstantTag = [name: string, digest?: string];

/** An encoded value: a primitive that msgpack preserves exactly, the index of a row, or a tagged value. */
export type Slot = undefined | null | boolean | number | string | [row: number] | TaggedSlot;

export const NEGATIVE_ZERO = -1;
export const UTF16 = -2;
export const BIGINT = -3;
export const INPUT = -4;
export const REGISTERED_SYMBOL = -5;
export const WELL_KNOWN_SYMBOL = -6;
export const UNIQUE_SYMBOL = -7;

type TaggedSlot =
  | [typeof NEGATIVE_ZERO]
  | [typeof UTF16, Uint8Array]
  | [typeof BIGINT | typeof REGISTERED_SYMBOL | typeof WELL_KNOWN_SYMBOL, string]
  | [typeof UNIQUE_SYMBOL, id: string, description: string | undefined]
  | [typeof INPUT, InputUse];

/** A reference to a future. It is deserialized as its value, as its settled result, or as a future of either. */
export interface InputUse {
  id: number;
  asSettled: boolean;
  asFuture: boolean;
}

/** The name of the function of `Object` that restores it. */
export type IntegrityLevel = "freeze" | "seal" | "preventExtensions";

export const OBJECT = 0;
export const ARRAY = 1;
export const BUILTIN = 2;
export const CODE = 3;
export const NUMBERS = 4;
export const REDUCED = 5;

/** If `accessor` is present, `value` is the getter. */
export type Property = [key: Slot, value: Slot, enumerable: boolean, accessor?: [setter: Slot]];

export type PrivateField = [name: string, value: Slot];

/** `privateFields` is present if a class of the object has private members, even if all of them are methods. */
export type BuiltinRow = [
  typeof BUILTIN,
  builtinName: string,
  state: unknown,
  properties: Property[],
  userClass: Slot,
  privateFields?: PrivateField[],
];

export type ReducedRow = [typeof REDUCED, reducerName: string, args: Slot[], objectId: string | undefined];

export type Row =
  | [typeof OBJECT, shape: number, ...values: Slot[]]
  | [typeof ARRAY, ...items: Slot[]]
  | [typeof NUMBERS, float64s: Uint8Array]
  | BuiltinRow
  | ReducedRow
  | [typeof CODE, descriptor: unknown];
