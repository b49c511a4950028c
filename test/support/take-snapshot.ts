import { CodeRegistry, StateTracker } from "@tsworker/serialization";
import { Snapshot } from "../../packages/worker/src/thread/mutation/snapshot.ts";

const registry = new CodeRegistry(
  false,
  () => undefined,
  (owner) => new StateTracker(owner),
);

function listObjects(root) {
  const objects = new Set([root]);
  for (const object of objects) {
    const entries = object instanceof Map || object instanceof Set ? [...object.keys(), ...object.values()] : [];
    const values = Object.values(Object.getOwnPropertyDescriptors(object)).map(({ value }) => value);
    for (const child of [...entries, ...values]) if (typeof child === "object" && child !== null) objects.add(child);
  }
  return objects;
}

/** A snapshot of `data`, as a captured variable named "data". */
export function takeSnapshot(data, readOnlyDepth) {
  return new Snapshot([{ name: "data", read: () => data, readOnlyDepth }], listObjects(data), registry);
}
