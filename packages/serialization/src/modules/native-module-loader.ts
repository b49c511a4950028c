import { createRequire } from "node:module";
import { isAbsolute } from "node:path";
import { pathToFileURL } from "node:url";
import vm from "node:vm";
import { GLOBALS, type Importer, type ModuleRef } from "../closures/descriptors.ts";
import { getCommonJsModule, getLoadedNamespace } from "./loaded-modules.ts";
import { applyVitestInterop } from "./vitest-interop.ts";

const require = createRequire(import.meta.url);

/** Modules that need no loading, by id. The public entry and the client's own tasks add themselves. */
export const ownModules = new Map<string, object>([[GLOBALS, globalThis]]);

/** Loads modules from the disk, as Node would. That is all that the script itself needs. */
export class NativeModuleLoader {
  private readonly imported = new Map<string, object>();

  /** Makes a module ready for `exportsOf`. Returns a promise only if it has to wait. */
  load({ id, via }: ModuleRef): Promise<unknown> | undefined {
    if (via === "require" || ownModules.has(id) || this.imported.has(id)) return undefined;
    const loaded = getLoadedNamespace(id);
    if (loaded) return void this.imported.set(id, loaded);
    if (id.endsWith(".json")) return void this.imported.set(id, { default: require(id) as unknown });
    return import(isAbsolute(id) ? pathToFileURL(id).href : id).then((namespace: object) =>
      this.imported.set(id, namespace),
    );
  }

  getExports({ id, via, hasVitestInterop }: ModuleRef): unknown {
    const own = ownModules.get(id);
    if (own) return own;
    if (via === "require") return getCommonJsModule(id)?.exports ?? require(id);
    const namespace = this.imported.get(id) ?? getLoadedNamespace(id);
    return namespace && hasVitestInterop ? applyVitestInterop(id, namespace) : namespace;
  }

  /** A CommonJS module that has begun to load. */
  getCommonJsModule(id: string): { exports: unknown } | undefined {
    return isAbsolute(id) ? getCommonJsModule(id) : { exports: this.getExports({ id, via: "require" }) };
  }

  /** As `exportsOf` for a project module, without running one that has not run. */
  getLoadedExports({ id, via }: ModuleRef): unknown {
    const commonJsExports = getCommonJsModule(id)?.exports;
    const namespace = via === "import" || commonJsExports === undefined ? getLoadedNamespace(id) : undefined;
    return namespace ?? commonJsExports;
  }

  /** What `import()` does in a rebuilt function. */
  createDynamicImport(_importer: Importer): vm.ScriptOptions["importModuleDynamically"] {
    return vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
  }
}
