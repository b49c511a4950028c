import type { CodeRegistry } from "@tsworker/serialization";
import { Digests } from "./key/code.ts";
import { NamedCode } from "./values/named-code.ts";

/** What checkpoints have worked out about a script's code. */
export interface ScriptCode {
  names: NamedCode;
  /** For tasks without `inputs`, whose imports must all be known. */
  strict: Digests;
  lenient: Digests;
}

const byLibrary = new WeakMap<CodeRegistry, ScriptCode>();

export function codeOf(registry: CodeRegistry): ScriptCode {
  let code = byLibrary.get(registry);
  if (code) return code;
  const names = new NamedCode(registry);
  code = { names, strict: new Digests(registry, names, false), lenient: new Digests(registry, names, true) };
  byLibrary.set(registry, code);
  return code;
}
