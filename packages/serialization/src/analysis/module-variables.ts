import type { AnyNode } from "acorn";
import type { Scope, Variable } from "eslint-scope";
import { asNode, listExportedVariables, getImportBinding, type ModuleRequest, type Syntax } from "./syntax.ts";

/** An export is a variable of the module itself, or the part of another module at `path`. */
export type ExportOrigin = { variable: string } | (ModuleRequest & { path: string[]; isWildcard: boolean });

const variablesBySyntax = new WeakMap<Syntax, Map<string, Variable>>();

/** Whether `scope` is the top level of a module, or the function in which tsx wraps a whole CommonJS module. */
export function isModuleScope({ program }: Syntax, scope: Scope): boolean {
  const block = asNode(scope.block);
  if (block === program) return true;
  const last = program.body.at(-1);
  const isWrapper =
    last?.type === "ExpressionStatement" &&
    last.expression.type === "CallExpression" &&
    last.expression.callee === block;
  return (
    isWrapper &&
    block.type === "ArrowFunctionExpression" &&
    block.body.type === "BlockStatement" &&
    program.body.every(({ type }) => type === "ExpressionStatement")
  );
}

/** The variables that a module declares at its top level, other than its imports. */
export function getTopLevelVariables(syntax: Syntax): Map<string, Variable> {
  return variablesBySyntax.getOrInsertComputed(syntax, () => {
    const variables = syntax.scopes.filter((scope) => isModuleScope(syntax, scope)).flatMap((scope) => scope.variables);
    return new Map(
      variables
        .filter(({ defs }) => defs[0] && defs[0].type !== "ImportBinding")
        .map((variable) => [variable.name, variable]),
    );
  });
}

/** Whether `variable` may be assigned after the code that declares it has run. */
export function isAssignedInFunction({ references, scope }: Variable): boolean {
  return references.some((reference) => reference.isWrite() && reference.from.variableScope !== scope.variableScope);
}

/** Where the export `name` of an ES module comes from. Each `export *` is a candidate if no statement names it. */
export function findExportOrigins(syntax: Syntax, name: string): ExportOrigin[] {
  const wildcards: ExportOrigin[] = [];
  const createRequest = (source: { value?: unknown }, path: string[], isWildcard = false): ExportOrigin => ({
    via: "import",
    specifier: String(source.value),
    path,
    isWildcard,
  });
  for (const statement of syntax.program.body) {
    if (statement.type === "ExportDefaultDeclaration" && name === "default") {
      const { declaration } = statement;
      return [
        { variable: (/Declaration$/.test(declaration.type) && "id" in declaration && declaration.id?.name) || name },
      ];
    }
    if (statement.type === "ExportAllDeclaration") {
      if (!statement.exported) wildcards.push(createRequest(statement.source, [name], true));
      else if (getName(statement.exported) === name) return [createRequest(statement.source, [])];
    }
    const specifier =
      statement.type === "ExportNamedDeclaration" &&
      statement.specifiers.find(({ exported }) => getName(exported) === name);
    if (!specifier) continue;
    const localName = getName(specifier.local);
    if (statement.source) return [createRequest(statement.source, [localName])];
    const local = syntax.scopes.find(({ type }) => type === "module")!.set.get(localName)!;
    const binding = getImportBinding(local);
    return [binding?.isLive ? { ...binding, isWildcard: false } : { variable: localName }];
  }
  return listExportedVariables(syntax).has(name) ? [{ variable: name }] : wildcards;
}

/** The names of a namespace or of CommonJS exports. Unlike `Object.keys`, it does not throw while the module loads. */
export function listExportNames(exports: unknown): string[] {
  return Object(exports) === exports && !Array.isArray(exports) && !ArrayBuffer.isView(exports)
    ? Reflect.ownKeys(exports as object).filter(
        (key): key is string =>
          typeof key === "string" &&
          (typeof exports !== "function" || Object.prototype.propertyIsEnumerable.call(exports, key)),
      )
    : [];
}

function getName(node: AnyNode): string {
  return node.type === "Identifier" ? node.name : String(Reflect.get(node, "value"));
}
