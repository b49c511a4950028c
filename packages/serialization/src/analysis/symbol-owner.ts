import { getPackageRoot } from "../modules/installed-packages.ts";
import { isEntryScript } from "../modules/resolve.ts";
import { getLoadedScripts, getScriptSource, type LoadedScript } from "./inspector.ts";

const SYMBOL_CALL = /(?<![\w$.])Symbol\(\s*(?:(["'`])([^"'`\\$]*)\1\s*\)|(\)))?/g;

/** Stands for a description that is not a simple literal. */
const COMPUTED = null;

type Description = string | undefined | typeof COMPUTED;

/** The descriptions of the `Symbol()` calls in each script that has been read, by script id. */
const descriptionsByScript = new Map<string, Set<Description>>();
const userDescriptions = new Set<Description>();

/**
 * The library that created a unique symbol, or undefined if it is the user's. The engine does not record that, so this
 * searches the loaded scripts for the `Symbol()` call with its description.
 */
export function findSymbolOwner({ description }: symbol): string | undefined {
  if (userDescriptions.has(description)) return undefined;
  const scripts = [...getLoadedScripts().values()];
  for (const script of scripts.filter((candidate) => getLibraryName(candidate) === undefined))
    for (const found of listDescriptions(script)) userDescriptions.add(found);
  if (userDescriptions.has(description)) return undefined;
  const owner = scripts.find((script) => listDescriptions(script).has(description));
  if (owner) return getLibraryName(owner);
  return userDescriptions.has(COMPUTED) ? undefined : "Node.js or a package";
}

function getLibraryName({ url }: LoadedScript): string | undefined {
  if (url.startsWith("node:")) return "Node.js";
  const path = url.replace("file://", "");
  if (path.startsWith(`${import.meta.dirname}/`)) return "tsworker";
  return isEntryScript(path) ? undefined : getPackageRoot(path)?.split("/node_modules/").at(-1);
}

function listDescriptions(script: LoadedScript): Set<Description> {
  return descriptionsByScript.getOrInsertComputed(script.scriptId, () => {
    const calls = readSource(script).matchAll(SYMBOL_CALL);
    return new Set(calls.map(([, , literal, emptyCall]) => literal ?? (emptyCall ? undefined : COMPUTED)));
  });
}

/** The inspector forgets a script that has been garbage collected. */
function readSource(script: LoadedScript): string {
  try {
    return getScriptSource(script);
  } catch {
    return "";
  }
}
