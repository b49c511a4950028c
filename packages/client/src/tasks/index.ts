import { ownModules } from "@tsworker/serialization";
import { referenceCache } from "@tsworker/serialization";
import { OWN_TASKS } from "@tsworker/serialization";
import { runProgram } from "./exec.ts";
import { foldChunk } from "./fold.ts";

/** Makes some of our own exports travel by name, since every worker has them already. */
export function provideModule(id: string, exports: object): void {
  ownModules.set(id, exports);
  for (const [name, value] of Object.entries(exports)) {
    if (typeof value === "function")
      referenceCache.set(value as object, { kind: "imported", module: { id, via: "require" }, path: [name] });
  }
}

provideModule(OWN_TASKS, { foldChunk, runProgram });
