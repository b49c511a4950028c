import { TsworkerError } from "@tsworker/protocol";
import { DESCRIPTOR_REJECTION } from "@tsworker/serialization";
import type { AppliedSegment } from "./state-heap.ts";
import { isUnavailable } from "./unavailable-value.ts";

/**
 * The coded error for a `failure` that the placeholder of a file descriptor caused. `node:fs` checks the type of a
 * descriptor in native code, which calls no trap of the placeholder.
 */
export function findDescriptorError(failure: unknown, segments: Iterable<AppliedSegment>): TsworkerError | undefined {
  if (!(failure instanceof TypeError) || !/^The "(options\.)?fd" .* of type number/.test(failure.message))
    return undefined;
  for (const { facets, nodes } of segments) {
    const values = [...facets.flatMap(({ items }) => items), ...nodes.flatMap(({ links }) => links.flat())];
    for (const placeholder of values.filter(isUnavailable)) {
      try {
        Reflect.ownKeys(placeholder as object);
      } catch (error) {
        if (error instanceof TsworkerError && error.message.includes(DESCRIPTOR_REJECTION)) return error;
      }
    }
  }
  return undefined;
}
