import { inspect } from "node:util";
import { formatSize, MAX_INLINE_BYTES, sizeOf, TsworkerError, type SerializedValue } from "@tsworker/protocol";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { defineValue } from "../values/properties.ts";
import { Serializer } from "./serializer.ts";

/** Serializes any thrown value, and never throws. A field that is not serializable is replaced by its description. */
export function serializeError(
  thrown: unknown,
  registry: CodeRegistry,
): { serializedValue: SerializedValue; artifactKeys: Set<string> } {
  const trySerialize = (
    value: unknown,
    isCopy = false,
  ): { serializedValue: SerializedValue; artifactKeys: Set<string> } | undefined => {
    const serializer = new Serializer(registry);
    serializer.takesAnyErrorClass = isCopy;
    try {
      const serializedValue = serializer.serialize(value, "error");
      return sizeOf(serializedValue) > MAX_INLINE_BYTES
        ? undefined
        : { serializedValue, artifactKeys: serializer.artifactKeys };
    } catch {
      return undefined;
    }
  };
  const copies = new Map<unknown, unknown>();
  const toSerializable = (value: unknown): unknown => {
    if (trySerialize(value)) return value;
    if (copies.has(value)) return copies.get(value);
    if (Array.isArray(value) && value.every((item) => item instanceof Error)) return value.map(toSerializable);
    if (!(value instanceof Error)) return inspect(value, { depth: 1 });
    const copy = new Error();
    copies.set(value, copy);
    // For each class that is not serializable with its state, the values of its getters become properties.
    const getterNames: string[] = [];
    let originalPrototype: object | undefined;
    let prototype = Object.getPrototypeOf(value) as object;
    for (
      ;
      !trySerialize(Object.setPrototypeOf(copy, prototype));
      prototype = Object.getPrototypeOf(prototype) as object
    ) {
      if (!originalPrototype && trySerialize(copy, true)) originalPrototype = prototype;
      for (const [key, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(prototype)))
        if ("get" in descriptor) getterNames.push(key);
    }
    for (const key of new Set(["name", "message", "stack", ...getterNames, ...Object.getOwnPropertyNames(value)])) {
      if (key === "name" && copy.name === value.name) continue;
      defineValue(
        copy,
        key,
        toSerializable(readField(value, key)),
        Object.prototype.propertyIsEnumerable.call(value, key),
      );
    }
    if (originalPrototype && !isPrintable(Object.setPrototypeOf(copy, originalPrototype) as Error))
      Object.setPrototypeOf(copy, prototype);
    return copy;
  };
  return (
    trySerialize(thrown) ??
    trySerialize(toSerializable(thrown), true) ??
    trySerialize(
      new TsworkerError("LIMIT_EXCEEDED", `The task threw an error of more than ${formatSize(MAX_INLINE_BYTES)}.`),
    )!
  );
}

/** An error that throws when it is logged would hide the original failure. */
function isPrintable(error: Error): boolean {
  try {
    String(error);
    inspect(error);
    (error as { toJSON?(): unknown }).toJSON?.();
    return true;
  } catch {
    return false;
  }
}

function readField(error: Error, key: string): unknown {
  try {
    return Reflect.get(error, key);
  } catch {
    return undefined;
  }
}
