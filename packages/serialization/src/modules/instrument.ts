import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { isModuleScope } from "../analysis/module-variables.ts";
import type { Script } from "../analysis/script.ts";
import { asNode, isReassigned, type Syntax } from "../analysis/syntax.ts";

/** A replacement in a module's source. None moves a position that a stack trace could name. */
export type SourceEdit = [offset: number, deleteCount: number, text: string];

/** The function through which a module gives the thread an accessor for each top-level variable. */
export const REGISTER_VARIABLES = "ᐄ";

/** The variables that the CommonJS wrapper declares. */
export const COMMONJS_VARIABLES = ["exports", "require", "module", "__filename", "__dirname"];

/** The variable that holds the value of `export default <expression>`. */
const DEFAULT_VARIABLE = "ᐅ";

/** The edits that let a thread read and assign every top-level variable of a module. They are in source order. */
export function instrumentModule({ source, syntax, isModule }: Script, isLoadedInScript: boolean): SourceEdit[] {
  const edits: SourceEdit[] = [];
  const register = isModule ? `import.meta.${REGISTER_VARIABLES}` : REGISTER_VARIABLES;
  const defaultExport = findDefaultExpression(syntax);
  for (const scope of syntax.scopes) {
    const block = asNode(scope.block);
    if (scope.type === "global" || scope.type === "function-expression-name" || !isModuleScope(syntax, scope)) continue;
    const variables = scope.variables.filter(({ defs }) => defs[0] && defs[0].type !== "ImportBinding");
    const accessors = variables.map(({ name }) => formatAccessor(name, name));
    const declarations = new Set(
      variables.flatMap((variable) => getReplaceableConstant(variable, isLoadedInScript) ?? []),
    );
    for (const { start } of declarations) edits.push([start, "const".length, "let  "]);
    let suffix = "";
    if (block === syntax.program && !isModule)
      accessors.push(...COMMONJS_VARIABLES.map((name) => formatAccessor(name, name)));
    if (block === syntax.program && defaultExport) {
      const { start, declaration } = defaultExport;
      const prefix = source.slice(start, declaration.start).match(/^export\s+default/)?.[0];
      if (prefix) {
        const replacement = `let ${DEFAULT_VARIABLE}=`;
        edits.push([start, prefix.length, replacement + prefix.slice(replacement.length).replace(/\S/g, " ")]);
        accessors.push(formatAccessor("default", DEFAULT_VARIABLE));
        suffix = ` export { ${DEFAULT_VARIABLE} as default };`;
      }
    }
    const end = block === syntax.program ? source.length : getBodyEnd(block);
    if (end !== undefined) edits.push([end, 0, `\n;${register}([${accessors.join()}]);${suffix}`]);
  }
  return edits.sort(([a], [b]) => a - b);
}

export function applySourceEdits(source: string, edits: SourceEdit[]): string {
  let [edited, position] = ["", 0];
  for (const [offset, deleteCount, text] of edits) {
    edited += source.slice(position, offset) + text;
    position = offset + deleteCount;
  }
  return edited + source.slice(position);
}

function formatAccessor(name: string, variable: string): string {
  return `["${name}", { get value() { return ${variable}; }, set value(ᐁ) { ${variable} = ᐁ; } }]`;
}

/** The script's value of a constant may differ from the worker's, as for `Date.now()`, and must then replace it. */
function getReplaceableConstant(variable: Variable, isLoadedInScript: boolean): AnyNode | undefined {
  const { node, parent } = variable.defs[0]!;
  const [declarator, declaration] = [asNode(node), parent && asNode(parent)];
  if (declaration?.type !== "VariableDeclaration" || declaration.kind !== "const" || isReassigned(variable))
    return undefined;
  // The script may load it later, through another compiler, and then its functions have other source.
  if (!isLoadedInScript) return declaration;
  return declarator.type === "VariableDeclarator" && !isFixedInitializer(declarator.init) ? declaration : undefined;
}

function findDefaultExpression({
  program,
}: Syntax): Extract<AnyNode, { type: "ExportDefaultDeclaration" }> | undefined {
  const statement = program.body.find((node) => node.type === "ExportDefaultDeclaration");
  return statement && !/Function|Class/.test(statement.declaration.type) ? statement : undefined;
}

function isFixedInitializer(node: AnyNode | null | undefined): boolean {
  return node?.type === "Literal" ? !node.regex : /Function|Class/.test(node?.type ?? "");
}

function getBodyEnd(block: AnyNode): number | undefined {
  return "body" in block && asNode(block.body).type === "BlockStatement" ? block.end - 1 : undefined;
}
