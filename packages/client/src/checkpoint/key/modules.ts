import { readFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { AnyNode } from "acorn";
import { full } from "acorn-walk";
import { TsworkerError } from "@tsworker/protocol";
import {
  findModuleRequests,
  getPackageRoot,
  getPropertyKey,
  listPackageTree,
  parseScript,
  type CodeRegistry,
  type FunctionCode,
  type Importer,
  type ModuleRef,
} from "@tsworker/serialization";
import { digestOf, digestOfBytes, type Tree } from "../tree.ts";
import type { NamedCode } from "../values/named-code.ts";
import { placeIn } from "../values/write.ts";

/** What tsx adds to a module. It holds its path, and would make a moved module look changed. */
const ADDED_TEXT = /^__filename=".*?";/;

const USES_OWN_PATH = /import[._]meta|__(dir|file)name|\bmodule\.(id|path|filename)\b|\brequire\d*\.resolve\b/;
const USES_ARGUMENTS = /\b(argv|parseArgs)\b/;
const MAY_COMPUTE_IMPORT = /\b(import|require\d*)\s*\((?!\s*("[^"]*"|'[^']*')\s*\))|createRequire|[=.]\s*require\d*\b/;
const REQUIRE = /^require\d*$/;

/** Digests of source text, with all that it imports. They hold no path or position that the code cannot see. */
export class SourceDigests {
  private readonly registry: CodeRegistry;
  private readonly names: NamedCode;
  private readonly allowsComputedImports: boolean;
  private readonly graphs = new Map<string, string>();
  private readonly sources = new Map<string, string>();

  constructor(registry: CodeRegistry, names: NamedCode, allowsComputedImports: boolean) {
    this.registry = registry;
    this.names = names;
    this.allowsComputedImports = allowsComputedImports;
  }

  ofFunction(code: FunctionCode): string {
    const text = this.ofText(`(${code.head}${code.source})`, code.path, false);
    return digestOf([text, code.strict, importsOf(code, (module) => this.ofModule(module))]);
  }

  ofModule(module: ModuleRef): string {
    const { id, artifactKey, isEntry } = module;
    if (isEntry) return "entry";
    if (!isAbsolute(id)) return id;
    let digest = this.graphs.get(artifactKey ?? id);
    if (digest === undefined) {
      digest = isUsersOwn(module) ? this.ofGraph(module.artifactKey) : this.ofInstalled(id);
      this.graphs.set(artifactKey ?? id, digest);
    }
    return digest;
  }

  /** Modules refer to each other by number, since imports may form a cycle. */
  private ofGraph(root: string): string {
    const numbers = new Map([[root, 0]]);
    const rows = [];
    for (const key of numbers.keys()) {
      const unit = this.registry.get(key, "module");
      const text = this.sources.get(key) ?? this.ofSource(key);
      const link = (module: ModuleRef): Tree =>
        isUsersOwn(module) ? placeIn(numbers, module.artifactKey) : this.ofModule(module);
      rows.push([unit.format, text, importsOf(unit, link)]);
    }
    return digestOf(rows);
  }

  private ofSource(key: string): string {
    const { source, path, format } = this.registry.get(key, "module");
    const digest =
      format === "json" ? digestOf(source) : this.ofText(source.replace(ADDED_TEXT, ""), path, format === "module");
    this.sources.set(key, digest);
    this.names.add(path, digest);
    return digest;
  }

  private ofText(text: string, path: string, isModule: boolean): string {
    if (!this.allowsComputedImports && computesImport(text, isModule)) {
      throw new TsworkerError(
        "INVALID_OPTION",
        `Cannot checkpoint this task: ${path} imports a computed name, so a change to that module would go unnoticed. Import it by a literal name, with import or a function named require, or list the files that it may load in inputs.`,
      );
    }
    return digestOf([text, USES_OWN_PATH.test(text) && path, USES_ARGUMENTS.test(text) && process.argv.slice(2)]);
  }

  /** A file of an npm package, or an addon. */
  private ofInstalled(path: string): string {
    const content = digestOfBytes([readFileSync(path)]);
    const root = getPackageRoot(path);
    if (root === undefined) this.names.add(path, content);
    const packages = root === undefined ? [] : listPackageTree(root);
    for (const { root, release } of packages) this.names.add(root, release);
    return digestOf([content, [...new Set(packages.map(({ release }) => release))].sort()]);
  }
}

/** A package counts by its version even where it travels, so that a key is the same on every cluster. */
export function isUsersOwn(module: ModuleRef): module is ModuleRef & { artifactKey: string } {
  return module.artifactKey !== undefined && getPackageRoot(module.id) === undefined;
}

function importsOf({ imports }: Importer, link: (module: ModuleRef) => Tree): Tree {
  return Object.keys(imports)
    .sort()
    .map((request) => [request, link(imports[request]!)]);
}

function computesImport(text: string, isModule: boolean): boolean {
  if (!MAY_COMPUTE_IMPORT.test(text)) return false;
  const { program } = parseScript(text, isModule);
  // A `require` under another name is as good as a computed one.
  let [calls, aliases] = [0, 0];
  full(program, (node) => {
    if (node.type === "ImportExpression") calls += 1;
    if (node.type === "CallExpression" && REQUIRE.test(lastNameIn(node.callee))) calls += 1;
    if (makesRequire(node)) aliases += 1;
    if (node.type !== "VariableDeclarator" || !node.init) return;
    if (REQUIRE.test(lastNameIn(node.id))) aliases -= Number(makesRequire(node.init));
    else if (REQUIRE.test(lastNameIn(node.init))) aliases += 1;
  });
  return aliases > 0 || calls > findModuleRequests(program).filter(({ eager }) => !eager).length;
}

function makesRequire(node: AnyNode): boolean {
  return node.type === "CallExpression" && /^createRequire\d*$/.test(lastNameIn(node.callee));
}

/** "c" in `c`, `a.b.c` and a compiler's `(0, a.c)`. */
function lastNameIn(node: AnyNode): string {
  if (node.type === "SequenceExpression") return lastNameIn(node.expressions.at(-1)!);
  return node.type === "Identifier" ? node.name : (getPropertyKey(node) ?? "");
}
