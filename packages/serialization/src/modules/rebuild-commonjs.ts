// The engine frees the source of a CommonJS module once none of its functions is alive. If the file has changed too,
// only its exports are left.
import { statSync } from "node:fs";
import { createRequire } from "node:module";
import { isDeepStrictEqual } from "node:util";
import { Script } from "../analysis/script.ts";

const { cache } = createRequire(import.meta.url);

/** A module with the present exports of the one at `path`. Undefined if that has not loaded, or its file is intact. */
export function rebuildCommonJsModule(path: string): Script | undefined {
  const module = cache[path];
  if (!module || (statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? Infinity) < performance.timeOrigin)
    return undefined;
  const exports: unknown = module.exports;
  const statements = module.children.map((child) => `${formatRequire(child)};`);
  const whole = formatValue(exports, module);
  if (whole !== undefined) statements.push(`module.exports = ${whole};`);
  // Module state supplies the properties that have no expression.
  else
    for (const [key, value] of Object.entries(exports ?? {}))
      statements.push(`exports[${JSON.stringify(key)}] = ${formatValue(value, module)};`);
  return new Script(path, statements.join("\n"), false);
}

/** An expression for JSON data, and for a value that `module` took from one that it required. */
function formatValue(value: unknown, { children }: NodeJS.Module): string | undefined {
  for (const child of Object(value) === value ? children : []) {
    if (child.exports === value) return formatRequire(child);
    const descriptors = Object.entries(Object.getOwnPropertyDescriptors(Object(child.exports)));
    const [key] = descriptors.find(([, descriptor]) => descriptor.value === value) ?? [];
    if (key !== undefined) return `${formatRequire(child)}[${JSON.stringify(key)}]`;
  }
  try {
    const json = JSON.stringify(value);
    return isDeepStrictEqual(JSON.parse(json), value) ? `JSON.parse(${JSON.stringify(json)})` : undefined;
  } catch {
    return undefined;
  }
}

function formatRequire({ filename }: NodeJS.Module): string {
  return `require(${JSON.stringify(filename)})`;
}
