/**
 * A serialized value. A primitive that msgpack preserves is its own serialized form. Any other value is the msgpack
 * bytes of a flat graph, so that neither depth nor cycles matter. Only the final receiver decodes it.
 */
export type SerializedValue = undefined | null | boolean | number | string | Uint8Array;

/** What a message holds for a value: the value itself, or for a large one a number that the message explains. */
export type Carried = SerializedValue | [number];

export function isSerializedValue(value: unknown): value is SerializedValue {
  return typeof value !== "object" ? typeof value !== "bigint" : value === null || value instanceof Uint8Array;
}

/** Roughly the bytes that a packed value takes. */
export function sizeOf(value: Carried): number {
  return typeof value === "string" || (typeof value === "object" && value !== null) ? value.length : 8;
}
