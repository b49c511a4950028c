// The bindings of the global object and of built-ins. A binding's name holds all that a worker needs to find it.
import type { Cell } from "../analysis/variable-accessor.ts";
import { getSymbolById, getSymbolId, getWellKnownName } from "../values/symbols.ts";
import { ABSENT } from "./facets.ts";
import { createPropertyCell } from "./property-cell.ts";

export type GlobalKey = string | symbol;

/** The part of a built-in's property that a binding holds. "enumerable" is the value of an enumerable property. */
export type PropertyPart = "value" | "enumerable" | "get" | "set";

type Descriptor = Partial<Record<keyof PropertyDescriptor, unknown>>;

export function formatGlobalName(path: GlobalKey[], part: PropertyPart = "value"): string {
  return (part === "value" ? "" : `${part} `) + path.map(formatKey).join(".");
}

export function parseGlobalName(name: string): { holderPath: string[]; key: string; part: PropertyPart } {
  const [path, part = "value"] = name.split(" ").reverse() as [string, PropertyPart?];
  const holderPath = path.split(".");
  return { key: holderPath.pop()!, holderPath, part };
}

export function createGlobalCell(name: string): Cell {
  const { holderPath, key, part } = parseGlobalName(name);
  if (holderPath.length === 0 && !key.startsWith("@")) return createPropertyCell(globalThis, [unescapeKey(key)], true);
  const holder = getHolder(globalThis, holderPath) ?? {};
  const isAccessor = part === "get" || part === "set";
  let knownKey: GlobalKey | undefined;
  return {
    get value() {
      knownKey ??= findKey(holder, key);
      const descriptor: Descriptor | undefined =
        knownKey === undefined ? undefined : Object.getOwnPropertyDescriptor(holder, knownKey);
      if (isAccessor) return descriptor?.[part] ?? ABSENT;
      return descriptor && "value" in descriptor ? descriptor.value : ABSENT;
    },
    set value(value) {
      const [, id, description] = key.split(":").map(unescapeKey);
      knownKey ??= findKey(holder, key) ?? getSymbolById(id!, description);
      const descriptor: Descriptor | undefined = Object.getOwnPropertyDescriptor(holder, knownKey);
      const hasOtherAccessor = isAccessor && descriptor?.[part === "get" ? "set" : "get"] !== undefined;
      if (value === ABSENT && !hasOtherAccessor) {
        Reflect.deleteProperty(holder, knownKey);
        return;
      }
      const enumerable = part === "enumerable" || holderPath.length === 0;
      Reflect.defineProperty(holder, knownKey, {
        ...(descriptor ? {} : { configurable: true, enumerable }),
        ...(isAccessor ? { [part]: value === ABSENT ? undefined : value } : { value, writable: true }),
      });
    },
  };
}

/** The object at `path` under `root`, if there is one. */
export function getHolder(root: object, path: string[]): object | undefined {
  const holder = path.reduce<unknown>((parent, key) => Reflect.get(Object(parent), key), root);
  return Object(holder) === holder ? (holder as object) : undefined;
}

function formatKey(key: GlobalKey): string {
  if (typeof key === "string") return escapeKey(key);
  const [registeredKey, wellKnownName] = [Symbol.keyFor(key), getWellKnownName(key)];
  if (registeredKey !== undefined) return `@for:${escapeKey(registeredKey)}`;
  if (wellKnownName !== undefined) return `@wellKnown:${wellKnownName}`;
  return `@unique:${escapeKey(getSymbolId(key))}:${escapeKey(key.description ?? "")}`;
}

/** Undefined for a unique symbol that `holder` does not have. One that a module created is found by its description. */
function findKey(holder: object, formattedKey: string): GlobalKey | undefined {
  if (!formattedKey.startsWith("@")) return unescapeKey(formattedKey);
  const [kind, name, description] = formattedKey.split(":").map(unescapeKey);
  if (kind === "@for") return Symbol.for(name!);
  if (kind === "@wellKnown") return Reflect.get(Symbol, name!) as symbol;
  const candidates = Object.getOwnPropertySymbols(holder).filter(
    (symbol) => Symbol.keyFor(symbol) === undefined && (symbol.description ?? "") === description,
  );
  return candidates.length > 1 ? getSymbolById(name!, description) : candidates[0];
}

function escapeKey(key: string): string {
  return key.replace(/[%. @:]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
}

function unescapeKey(key: string): string {
  return key.replace(/%(..)/g, (_, code: string) => String.fromCharCode(parseInt(code, 16)));
}
