import { randomUUID } from "node:crypto";

const THREAD_ID = randomUUID();
const idsBySymbol = new WeakMap<symbol, string>();
const symbolsById = new Map<string, WeakRef<symbol>>();
const finalizer = new FinalizationRegistry<string>((id) => {
  // The id may have been bound to another symbol since.
  if (symbolsById.get(id)?.deref() === undefined) symbolsById.delete(id);
});
let nextIndex = 0;

/** The id of a unique symbol in every process. A symbol that was received keeps the id that it arrived with. */
export function getSymbolId(symbol: symbol): string {
  if (!idsBySymbol.has(symbol)) bindSymbol(`${THREAD_ID}:${nextIndex++}`, symbol);
  return idsBySymbol.get(symbol)!;
}

/** The symbol that has `id` in this thread, which is created on first use. */
export function getSymbolById(id: string, description: string | undefined): symbol {
  let symbol = symbolsById.get(id)?.deref();
  if (symbol === undefined) bindSymbol(id, (symbol = Symbol(description)));
  return symbol;
}

/** Makes `symbol` the one that has `id` in this thread. */
export function bindSymbol(id: string, symbol: symbol): void {
  idsBySymbol.set(symbol, id);
  symbolsById.set(id, new WeakRef(symbol));
  finalizer.register(symbol, id);
}

export function hasSymbolId(symbol: symbol): boolean {
  return idsBySymbol.has(symbol);
}

/** The property of `Symbol` that holds a well-known symbol. Undefined for any other symbol. */
export function getWellKnownName(symbol: symbol): string | undefined {
  const name = symbol.description?.replace("Symbol.", "") ?? "";
  return Reflect.get(Symbol, name) === symbol ? name : undefined;
}

export function isUniqueSymbol(symbol: symbol): boolean {
  return Symbol.keyFor(symbol) === undefined && getWellKnownName(symbol) === undefined;
}
