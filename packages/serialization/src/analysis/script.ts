import { existsSync, readFileSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { LRUCache } from "lru-cache";
import { messageOf } from "@tsworker/protocol";
import { REBUILT_MARK } from "../closures/descriptors.ts";
import { restoreModule, type RestoredModule } from "../modules/restore-module.ts";
import {
  getReproducibleExports,
  getRunnerSourceMap,
  isInVitest,
  isRunnerModule,
  toModulePath,
} from "../modules/vitest-runner.ts";
import { SerializationError } from "../values/serialization-error.ts";
import { getLoadedScripts, inspectFunction, getScriptSource, type LoadedScript } from "./inspector.ts";
import { parseScript, type Syntax } from "./syntax.ts";

/** More files than a program defines tasks in, yet a bound for one that calls `new Function` without end. */
const MAX_CACHED_SCRIPTS = 500;

const SOURCE_MAP_COMMENT = /\n\/\/# sourceMappingURL=(\S+)\s*$/;

/** JavaScript as the engine runs it. Positions in stack traces refer to this, not to the file. */
export class Script {
  readonly path: string;
  readonly source: string;
  readonly isModule: boolean;
  readonly startLine: number;
  /** False for a second instance of a file, as from `import("./a.js?v=2")`, and for code that only bears its name. */
  isModuleOfFile = true;
  /** Set if Vitest evaluated it, in which case `source` is not what the engine runs. */
  restored: RestoredModule | undefined;
  /** Evaluating it on a worker would not give this instance, as for a module that imports a mock. */
  isSentByValue = false;
  private readonly sourceMapUrl: string | undefined;
  private parsed: Syntax | undefined;

  constructor(path: string, source: string, isModule: boolean, startLine = 0) {
    this.path = path;
    this.source = source.replace(SOURCE_MAP_COMMENT, "\n");
    this.sourceMapUrl = SOURCE_MAP_COMMENT.exec(source)?.[1];
    this.isModule = isModule;
    this.startLine = startLine;
  }

  get syntax(): Syntax {
    try {
      return (this.parsed ??= parseScript(this.source, this.isModule));
    } catch (error) {
      throw new SerializationError(`${this.path} has syntax that tsworker cannot read: ${messageOf(error)}`);
    }
  }

  /** Its source map as JSON, with absolute paths and without the original text. */
  readSourceMap(): string | undefined {
    const runnerMap = this.restored && getRunnerSourceMap(this.path);
    const url = runnerMap ? `data:,${Buffer.from(runnerMap).toString("base64")}` : this.sourceMapUrl;
    if (url === undefined) return undefined;
    const inline = url.startsWith("data:");
    const file = inline ? this.path : resolve(dirname(this.path), decodeURIComponent(url));
    if (!inline && !existsSync(file)) return undefined;
    const text = inline
      ? Buffer.from(url.slice(url.indexOf(",") + 1), "base64").toString()
      : readFileSync(file, "utf8");
    const {
      sources = [],
      sourceRoot = "",
      mappings = "",
    } = JSON.parse(text) as { sources?: string[]; sourceRoot?: string; mappings?: string };
    const absolute = sources.map((source) =>
      source.startsWith("file:") ? fileURLToPath(source) : resolve(dirname(file), sourceRoot, source),
    );
    return JSON.stringify({ version: 3, names: [], sources: absolute, mappings });
  }
}

const scripts = new LRUCache<string, Script>({ max: MAX_CACHED_SCRIPTS });

/** Module state refers to the scripts of files by identity, so these are never evicted. */
const moduleScripts = new Map<string, Script>();

/** Undefined for Node's own code. */
export function getScriptById(scriptId: string): Script | undefined {
  const known = moduleScripts.get(scriptId) ?? scripts.get(scriptId);
  if (known) return known;
  const loaded = getLoadedScripts().get(scriptId);
  if (!loaded || loaded.url.startsWith("node:")) return undefined;
  // Code from `eval`, `node -e` or the REPL resolves its imports from the working directory.
  const path = getScriptPath(loaded) ?? join(process.cwd(), `[eval-${scriptId}]`);
  const source = getScriptSource(loaded);
  const restored = isRunnerModule(path) ? restoreModule(source, getRunnerSourceMap(path)) : undefined;
  const isModule = restored?.isModule ?? loaded.isModule === true;
  const script = new Script(path, restored?.source ?? source, isModule, loaded.startLine);
  script.restored = restored;
  script.isSentByValue = restored !== undefined && !isReproducibleInstance(loaded, path);
  script.isModuleOfFile = !/^file:.*[?#]/.test(loaded.url) && !script.source.startsWith(REBUILT_MARK);
  scripts.set(scriptId, script);
  if (getScriptPath(loaded) && script.isModuleOfFile) moduleScripts.set(scriptId, script);
  return script;
}

/** What this thread loaded from a file. A loader may have made both an ES module and CommonJS of it. */
export function getScriptsByPath(path: string): Script[] {
  return [...getLoadedScripts().values()]
    .filter((loaded) => getScriptPath(loaded) === path)
    .flatMap(({ scriptId }) => getScriptById(scriptId) ?? [])
    .filter(({ isModuleOfFile }) => isModuleOfFile);
}

/** The text that `fn` has on a worker. It differs from `toString` where Vitest has rewritten the uses of imports. */
export function getFunctionText(fn: object): string {
  const text = Function.prototype.toString.call(fn);
  const location = isInVitest && text.includes("__vi") ? inspectFunction(fn).location : undefined;
  const script = location && getScriptById(location.scriptId);
  const start = script?.restored?.engineSource.indexOf(text) ?? -1;
  return start < 0 ? text : script!.source.slice(start, start + text.length);
}

/** Whether `script` is the instance of a Vitest module whose exports `getReproducibleExports` returns. */
function isReproducibleInstance(script: LoadedScript, path: string): boolean {
  const exports = getReproducibleExports(path);
  if (!exports) return false;
  const instances = [...getLoadedScripts().values()].filter((loaded) => loaded.url === script.url);
  if (instances.filter((loaded) => !getScriptSource(loaded).startsWith(REBUILT_MARK)).length === 1) return true;
  // A module defines the getters of its exports itself.
  return Object.values<{ get?: object }>(Object.getOwnPropertyDescriptors(exports)).some(
    ({ get }) => get && inspectFunction(get).location?.scriptId === script.scriptId,
  );
}

export function getScriptPath({ url }: LoadedScript): string | undefined {
  const path = url.startsWith("file:") ? fileURLToPath(url) : toModulePath(url);
  return isAbsolute(path) ? path : undefined;
}
