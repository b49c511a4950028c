// Vite compiles a module into a function that calls its runner. This reverses that, without moving any other code, so
// that analysis and workers see an ordinary module.
import { SourceMap, type SourceMapPayload } from "node:module";
import { getLineInfo, type AnyNode, type Identifier, type Program } from "acorn";
import { fullAncestor } from "acorn-walk";
import { getPropertyKey, parseScript, type Syntax } from "../analysis/syntax.ts";
import { applySourceEdits, type SourceEdit } from "./instrument.ts";
import { getCurrentExports, getMetaEnvironmentFlags, resolveRunnerUrl } from "./vitest-runner.ts";

export interface RestoredModule {
  source: string;
  /** The code that the engine runs, at the offsets of `source`. */
  engineSource: string;
  /** The length of what `source` has before the first column of the file. */
  headerLength: number;
  isModule: boolean;
  /** For each named import in `source`, the runner's namespace variable and the export that it stands for. */
  importAliases: Map<string, [namespaceVariable: string, exportName: string]>;
}

const WRAPPER_START = /^'use strict';async \(__vite_ssr_exports__,[^)]*\)=>\{\{/;
const WRAPPER_END = /\n\}\}$/;

/** Vitest turns the imports of a file that calls `vi.mock` into dynamic ones, with the second kind of name. */
const NAMESPACE_VARIABLE = /^__(vite_ssr|vi)_import_\d+__$/;

const RUNNER_SYNTAX = new Map([
  ["__vite_ssr_import_meta__", "import.meta"],
  ["__vite_ssr_dynamic_import__", "import"],
]);

/** Vitest gives ES modules these CommonJS variables too. */
const COMMONJS_INITIALIZERS = new Map([
  ["__dirname", "import.meta.dirname"],
  ["__filename", "import.meta.filename"],
  ["require", "ᐆ(import.meta.url)"],
]);

const RESERVED_WORDS = new Set(
  `arguments await break case catch class const continue debugger default delete do else enum eval export extends false
  finally for function if implements import in instanceof interface let new null package private protected public
  return static super switch this throw true try typeof var void while with yield`.split(/\s+/),
);

/** Undefined if Vite did not compile `wrappedSource`. */
export function restoreModule(wrappedSource: string, sourceMapJson: string | undefined): RestoredModule | undefined {
  if (!WRAPPER_START.test(wrappedSource)) return undefined;
  const code = wrappedSource.replace(WRAPPER_START, "").replace(WRAPPER_END, "\n");
  const isModule = /\b__vite_ssr_(import|export\w+|import_meta)__\b/.test(code) || !/\bexports\b/.test(code);
  const syntax = parseScript(code, isModule);
  const restorer = new ModuleRestorer(code, syntax, sourceMapJson);
  const header = isModule ? restorer.declareCommonJsVariables() : `"use strict";`;
  return {
    source: header + restorer.restore(),
    engineSource: header + code,
    headerLength: header.length,
    isModule,
    importAliases: restorer.importAliases,
  };
}

class ModuleRestorer {
  readonly importAliases: RestoredModule["importAliases"] = new Map();
  private readonly code: string;
  private readonly syntax: Syntax;
  private readonly sourceMapJson: string | undefined;
  private readonly edits: SourceEdit[] = [];
  /** They go after the code, which is possible because `import` and `export` declarations are hoisted. */
  private readonly declarations: string[] = [];
  private readonly urlsByNamespace = new Map<string, string>();
  private readonly aliasesByMember = new Map<string, string>();
  private readonly usedNames: Set<string>;

  constructor(code: string, syntax: Syntax, sourceMapJson: string | undefined) {
    this.code = code;
    this.sourceMapJson = sourceMapJson;
    this.syntax = syntax;
    this.usedNames = new Set([
      ...RESERVED_WORDS,
      ...syntax.scopes.flatMap(({ variables }) => variables.map(({ name }) => name)),
      ...syntax.references.map(({ identifier }) => identifier.name),
    ]);
  }

  declareCommonJsVariables(): string {
    const undeclaredNames = new Set(
      this.syntax.references.filter(({ resolved }) => !resolved).map(({ identifier }) => identifier.name),
    );
    if (undeclaredNames.has("require")) this.declarations.push(`import { createRequire as ᐆ } from "node:module";`);
    return [...COMMONJS_INITIALIZERS]
      .filter(([name]) => undeclaredNames.has(name))
      .map(([name, initializer]) => `const ${name} = ${initializer};`)
      .join("");
  }

  restore(): string {
    const statements = this.syntax.program.body
      .filter((statement) => !this.restoreImport(statement))
      .filter((statement) => !this.restoreExport(statement));
    for (const statement of statements) this.restoreExpressions(statement);
    const edits = this.edits.sort(([a], [b]) => a - b);
    return applySourceEdits(this.code, edits) + this.declarations.join("\n");
  }

  /** Matches `const namespace = await __vite_ssr_import__(url)`. */
  private restoreImport(statement: Program["body"][number]): boolean {
    const { id, init } = (statement.type === "VariableDeclaration" && statement.declarations[0]) || {};
    if (id?.type !== "Identifier" || !NAMESPACE_VARIABLE.test(id.name) || init?.type !== "AwaitExpression")
      return false;
    const url = init.argument.type === "CallExpression" ? init.argument.arguments[0] : undefined;
    if (url?.type !== "Literal") return false;
    this.urlsByNamespace.set(id.name, String(url.value));
    this.declarations.push(`import * as ${id.name} from ${url.raw};`);
    this.replace(statement, ";");
    return true;
  }

  /** Matches `__vite_ssr_exportAll__(namespace)` and `__vite_ssr_exportName__(name, () => { try { return value } })`. */
  private restoreExport(statement: Program["body"][number]): boolean {
    const call = statement.type === "ExpressionStatement" ? statement.expression : undefined;
    if (call?.type !== "CallExpression" || call.callee.type !== "Identifier") return false;
    const [subject, getter] = call.arguments.map(({ start, end }) => this.code.slice(start, end));
    if (call.callee.name === "__vite_ssr_exportAll__")
      this.declarations.push(`export * from ${JSON.stringify(this.urlsByNamespace.get(subject!))};`);
    else if (call.callee.name === "__vite_ssr_exportName__") this.declareExport(subject!, getter!);
    else return false;
    this.replace(statement, ";");
    return true;
  }

  private declareExport(quotedName: string, getter: string): void {
    const [, variable, member, quotedMember] = /return ([^\s.[]+)(?:\.(\S+)|\[(".*")\])?/.exec(getter)!;
    const importedName = member ?? (quotedMember && (JSON.parse(quotedMember) as string));
    const url = JSON.stringify(this.urlsByNamespace.get(variable!));
    if (importedName === undefined) this.declarations.push(`export { ${variable} as ${quotedName} };`);
    else if (this.hasExport(variable!, importedName))
      this.declarations.push(`export { ${JSON.stringify(importedName)} as ${quotedName} } from ${url};`);
  }

  private restoreExpressions(statement: AnyNode): void {
    fullAncestor(statement, (node, _, ancestors) => {
      if (node.type !== "Identifier") return;
      const [user, parent] = ancestors.slice(-3, -1) as [AnyNode, AnyNode | undefined];
      const syntax = RUNNER_SYNTAX.get(node.name);
      // `import.meta.env` has become `globalThis.__vitest_worker__?.metaEnv ?? import.meta.env`.
      if (
        syntax &&
        user.type === "LogicalExpression" &&
        this.code.startsWith("globalThis.__vitest_worker__", user.start)
      )
        this.replace(
          user,
          `{...process.env,${getMetaEnvironmentFlags()
            .map((flag) => flag.join(":"))
            .join()}}`,
        );
      else if (syntax) this.replace(node, syntax);
      else if (parent && this.urlsByNamespace.has(node.name)) this.restoreNamedImport(node, parent, user);
    });
  }

  /** Replaces `namespace.name` with a named import, so that analysis and error messages deal with that one export. */
  private restoreNamedImport(namespace: Identifier, member: AnyNode, user: AnyNode): void {
    const exportName =
      member.type === "MemberExpression" && member.object === namespace ? getPropertyKey(member) : undefined;
    if (exportName === undefined || !this.hasExport(namespace.name, exportName)) return;
    const url = this.urlsByNamespace.get(namespace.name)!;
    // A package's function may need its namespace as `this`.
    const isPackageMethod = "callee" in user && user.callee === member && url.includes("/node_modules/");
    const isWritten =
      (user.type === "AssignmentExpression" && user.left === member) ||
      user.type === "UpdateExpression" ||
      (user.type === "UnaryExpression" && user.operator === "delete");
    if (isPackageMethod || isWritten) return;
    const alias = this.aliasesByMember.getOrInsertComputed(`${namespace.name}.${exportName}`, () => {
      const name = this.createName((exportName === "default" && this.findOriginalName(member)) || exportName, member);
      this.importAliases.set(name, [namespace.name, exportName]);
      this.declarations.push(`import { ${JSON.stringify(exportName)} as ${name} } from ${JSON.stringify(url)};`);
      return name;
    });
    this.replace(member, alias);
  }

  /** Reading a missing export gives `undefined` under Vite, whereas naming it in a declaration fails to link. */
  private hasExport(namespaceVariable: string, name: string): boolean {
    const exports = getCurrentExports(resolveRunnerUrl(this.urlsByNamespace.get(namespaceVariable)!));
    return exports === undefined || name in exports;
  }

  /** The identifier that the user wrote where `node` is. */
  private findOriginalName(node: AnyNode): string | undefined {
    if (this.sourceMapJson === undefined) return undefined;
    const payload = JSON.parse(this.sourceMapJson) as Partial<SourceMapPayload>;
    const { line, column } = getLineInfo(this.code, node.start);
    const entry = new SourceMap(payload as SourceMapPayload).findEntry(line - 1, column);
    if (!("originalLine" in entry)) return undefined;
    const originalLine = payload.sourcesContent?.[0]?.split("\n")[entry.originalLine];
    return originalLine?.slice(entry.originalColumn).match(/^\w+/)?.[0];
  }

  /** An identifier that the module does not use, and that is shorter than `replaced`. */
  private createName(preferredName: string, replaced: AnyNode): string {
    const maxSuffixLength = 4;
    const stem = preferredName.replace(/\W|^(?=\d|$)/g, "_").slice(0, replaced.end - replaced.start - maxSuffixLength);
    let name = stem;
    for (let index = 1; this.usedNames.has(name); index++) name = `${stem}$${index}`;
    this.usedNames.add(name);
    return name;
  }

  /** Pads `text` on the left, so that an arrow function that ends with it still ends at the same offset. */
  private replace({ start, end }: AnyNode, text: string): void {
    this.edits.push([start, end - start, this.code.slice(start, end - text.length).replace(/./g, " ") + text]);
  }
}
