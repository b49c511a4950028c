import { isBuiltin } from "node:module";
import { basename, dirname, isAbsolute, join, parse, relative } from "node:path";
import { getScriptSource, type LoadedScript } from "../analysis/inspector.ts";
import { getScriptById } from "../analysis/script.ts";
import { findModuleRequests, parseScript, type ImportBinding, type ModuleRequest } from "../analysis/syntax.ts";
import { PUBLIC_API, REBUILT_MARK, type ImportKind } from "../closures/descriptors.ts";
import { getPackageRoot, readPackageInfo } from "../modules/installed-packages.ts";
import { resolveModule } from "../modules/resolve.ts";
import { isRunnerModule } from "../modules/vitest-runner.ts";
import { listMatchingSpecifiers } from "./computed-imports.ts";
import { findStatements, type ProjectStatement } from "./find-statements.ts";
import { getLoadedExports, isEvaluated, listLoadedFiles } from "./loaded-modules.ts";
import { isObject, StepReader } from "./probes.ts";
import { getReplLineCount, getReplSource } from "./repl-input.ts";

const BARE_SPECIFIER =
  /\b(?:from|import|require\d*)\s*\(?\s*["'`]((?:[^"'`./]|[^"'`\n]*\/node_modules\/)[^"'`\n]*)["'`]/g;
const COMPUTED_SPECIFIER = /\b(?:import|require\d*)\s*\(\s*[\w$`]/;

/** A file of a package that the script has loaded. */
export interface PackageModule {
  root: string;
  path: string;
  via: ImportKind;
  /** The package's name and the file's path in it. */
  name: string;
  exports: unknown;
  isTranspiled: boolean;
}

/** A statement of the project that acts on `path` under the exports of `module`. */
export interface PackageStatement {
  file: string;
  statement: ProjectStatement;
  module: PackageModule;
  path: string[];
}

interface ProjectFile {
  source: string;
  isModule: boolean;
  parsed?: { statements: ProjectStatement[]; requests: ModuleRequest[] };
}

/** Finds the statements that may configure a package, in all project files that the script has loaded or sent. */
export class ProjectScan {
  private readonly files = new Map<string, ProjectFile>();
  private loadedFiles = new Map<string, LoadedScript[]>();

  hasFile(path: string): boolean {
    return this.files.has(path);
  }

  /** Adds a module that only tasks load. */
  addFile(path: string, source: string, isModule: boolean): void {
    this.files.set(path, { source, isModule });
  }

  /** How the script loaded `path`, or undefined if it has not. */
  getImportKind(path: string): ImportKind | undefined {
    if (isRunnerModule(path)) return "import";
    return this.loadedFiles.get(path)?.every(({ isModule }) => isModule)
      ? "import"
      : this.loadedFiles.has(path)
        ? "require"
        : undefined;
  }

  /** True if the top level of `path` has run to its end. */
  isEvaluated(path: string): boolean {
    const via = this.getImportKind(path);
    return via !== undefined && isEvaluated(path, via === "import");
  }

  listStatements(): PackageStatement[] {
    this.readLoadedFiles();
    const files = this.selectFiles();
    const modules = new Map<string, PackageModule>();
    for (const [file, { requests }] of files)
      for (const request of requests) {
        const module = this.findPackageModule(request, file);
        if (module) modules.set(`${request.via} ${request.specifier} ${file}`, module);
      }
    let owners: Map<unknown, Pick<PackageStatement, "module" | "path">> | undefined;
    return files.flatMap(([file, { statements }]) =>
      statements.flatMap((statement): PackageStatement[] => {
        const { target } = statement;
        if (statement.kind === "import" && statement.pattern !== undefined)
          return this.findComputedImports(statement.pattern, target.via, file).map((module) => ({
            file,
            statement,
            module,
            path: [],
          }));
        const module = modules.get(`${target.via} ${target.specifier} ${file}`);
        if (statement.kind === "import") return module ? [{ file, statement, module, path: [] }] : [];
        if (module) return [{ file, statement, module, path: getExportPath(statement.target, module) }];
        // A project module may export a package's object as its own.
        const exported = this.findProjectModule(target, file);
        if (!exported) return [];
        owners ??= indexExports(new Set(modules.values()));
        const path = getExportPath(statement.target, exported);
        for (let length = 0; length <= path.length; length++) {
          const owner = owners.get(new StepReader().readSteps(exported.exports, path.slice(0, length)));
          if (owner) return [{ file, statement, module: owner.module, path: [...owner.path, ...path.slice(length)] }];
        }
        return [];
      }),
    );
  }

  private readLoadedFiles(): void {
    this.loadedFiles = listLoadedFiles();
    if (getReplLineCount() > 0) this.addFile(join(process.cwd(), "[repl]"), getReplSource(), false);
    for (const [path, scripts] of this.loadedFiles) {
      const isEntry = path === process.argv[1];
      if (this.files.has(path) || dirname(path) === import.meta.dirname || (getPackageRoot(path) && !isEntry)) continue;
      // An ES module beside CommonJS only wraps it.
      const script = scripts.find(({ isModule }) => !isModule) ?? scripts[0]!;
      const { source, isModule } = isRunnerModule(path)
        ? getScriptById(script.scriptId)!
        : { ...script, source: getScriptSource(script) };
      if (!source.startsWith(REBUILT_MARK)) this.addFile(path, source, isModule === true);
    }
  }

  /** Parses only the files that name a package, and those that name such a file. */
  private selectFiles(): [path: string, parsed: NonNullable<ProjectFile["parsed"]>][] {
    const isPackage = ([, specifier]: RegExpExecArray): boolean => specifier !== PUBLIC_API && !isBuiltin(specifier!);
    const selected = new Map(
      [...this.files].filter(
        ([, { source }]) => source.matchAll(BARE_SPECIFIER).some(isPackage) || COMPUTED_SPECIFIER.test(source),
      ),
    );
    for (const path of selected.keys()) {
      const { name, dir } = parse(path);
      const suffix = `/${name === "index" ? basename(dir) : name}`;
      for (const [other, file] of this.files)
        if (
          !selected.has(other) &&
          (file.source.includes(suffix) || (name === "index" && file.source.includes("/index")))
        )
          selected.set(other, file);
    }
    return Array.from(selected, ([path, file]) => [path, (file.parsed ??= parseFile(file))]);
  }

  private findComputedImports(pattern: string, via: ImportKind, file: string): PackageModule[] {
    const { source, parsed } = this.files.get(file)!;
    const literalSpecifiers = new Set([PUBLIC_API, ...parsed!.requests.map(({ specifier }) => specifier)]);
    return listMatchingSpecifiers(pattern, source, this.loadedFiles.keys())
      .filter((specifier) => !literalSpecifiers.has(specifier))
      .flatMap((specifier) => this.findPackageModule({ specifier, via }, file) ?? []);
  }

  private findPackageModule({ specifier, via }: ModuleRequest, file: string): PackageModule | undefined {
    if (specifier.startsWith(".") && !specifier.includes("node_modules")) return undefined;
    const resolved = resolveModule(specifier, file, via);
    const root = resolved && getPackageRoot(resolved.id);
    const loaded = root && this.getLoadedModule(resolved.id);
    if (!loaded) return undefined;
    const name = `${readPackageInfo(root).name}/${relative(root, resolved.id)}`;
    return { ...loaded, root, name, path: resolved.id, isTranspiled: resolved.isModule && loaded.via === "require" };
  }

  private findProjectModule(
    { specifier, via }: ModuleRequest,
    file: string,
  ): Pick<PackageModule, "via" | "exports"> | undefined {
    const resolved = resolveModule(specifier, file, via);
    return resolved?.isLocal && isAbsolute(resolved.id) ? this.getLoadedModule(resolved.id) : undefined;
  }

  private getLoadedModule(path: string): Pick<PackageModule, "via" | "exports"> | undefined {
    const via = this.getImportKind(path);
    return via && { via, exports: getLoadedExports(path, via === "import") };
  }
}

function parseFile({ source, isModule }: ProjectFile): NonNullable<ProjectFile["parsed"]> {
  let syntax;
  try {
    syntax = parseScript(source, isModule);
  } catch {
    // A file that no task uses must not fail a submit. One that a task uses is reported when it is serialized.
    return { statements: [], requests: [] };
  }
  return { statements: findStatements(source, syntax), requests: findModuleRequests(syntax.program) };
}

/** The default import of a CommonJS module is `module.exports` itself, unless a compiler's interop unwraps it. */
function getExportPath(
  { path, via, interop }: ImportBinding,
  module: Pick<PackageModule, "via" | "exports">,
): string[] {
  const [first, ...rest] = path;
  if (first !== "default" || module.via === "import" || (via === "require" && !interop)) return path;
  const exports = Object(module.exports) as object;
  const isUnwrapped = "__esModule" in exports && "default" in exports && (interop || !((rest[0] ?? "") in exports));
  return isUnwrapped ? path : rest;
}

function indexExports(modules: Set<PackageModule>): Map<unknown, Pick<PackageStatement, "module" | "path">> {
  const owners = new Map<unknown, Pick<PackageStatement, "module" | "path">>();
  const reader = new StepReader();
  for (const module of modules) {
    const { exports } = module;
    if (!isObject(exports)) continue;
    owners.getOrInsert(exports, { module, path: [] });
    // Compilers export through getters. Any other getter may load code or print a deprecation warning.
    const readsGetters = module.via === "import" || "__esModule" in exports;
    for (const key of Object.keys(exports)) {
      const value: unknown = readsGetters
        ? reader.readStep(exports, key)
        : Object.getOwnPropertyDescriptor(exports, key)?.value;
      if (isObject(value)) owners.getOrInsert(value, { module, path: [key] });
    }
  }
  return owners;
}
