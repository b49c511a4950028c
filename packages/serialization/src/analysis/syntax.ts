import { parse, type AnyNode, type Program } from "acorn";
import { full } from "acorn-walk";
import { analyze, type Reference, type Scope, type Variable } from "eslint-scope";
import type * as ESTree from "estree";
import type { ImportKind } from "../closures/descriptors.ts";

/** What compilers wrap around `require` in order to imitate `import`. */
const INTEROP_HELPER = /^_+(toESM|importStar|importDefault|interopRequire(Default|Wildcard))\d*$/;

/** A parsed script with its variables resolved. */
export interface Syntax {
  program: Program;
  scopes: Scope[];
  references: Reference[];
}

export interface ModuleRequest {
  via: ImportKind;
  specifier: string;
}

/** A variable that holds a module, or the part of one at `path`. */
export interface ImportBinding extends ModuleRequest {
  path: string[];
  interop: boolean;
  /** It is a static `import`, which follows the export, and not a copy of its value. */
  isLive?: boolean;
}

export function parseScript(source: string, isModule: boolean): Syntax {
  const sourceType = isModule ? "module" : "commonjs";
  const program = parse(source, { ecmaVersion: "latest", sourceType, ranges: true });
  // Optimistic, since it should see through `with` and `eval` to where a name is declared.
  const { scopes } = analyze(program as unknown as ESTree.Program, {
    ecmaVersion: 2025,
    sourceType,
    optimistic: true,
    ignoreEval: true,
  });
  return { program, scopes, references: scopes.flatMap((scope) => scope.references) };
}

/** eslint-scope hands back the nodes that acorn made, under another library's types. */
export function asNode(node: unknown): AnyNode {
  return node as AnyNode;
}

export function contains(outer: { start: number; end: number }, inner: { start: number; end: number }): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}

export function isReassigned(variable: Variable): boolean {
  return variable.references.some((reference) => reference.isWrite() && !reference.init);
}

/** The modules that are named literally under `root`. `eager` ones load before the code around them runs. */
export function findModuleRequests(root: AnyNode): (ModuleRequest & { eager: boolean })[] {
  const requests: (ModuleRequest & { eager: boolean })[] = [];
  full(root, (node) => {
    const request = getModuleRequest(node);
    if (request) requests.push({ ...request, eager: node.type.endsWith("Declaration") });
  });
  return requests;
}

export function getImportBinding(variable: Variable): ImportBinding | undefined {
  const [definition] = variable.defs;
  if (!definition || isReassigned(variable)) return undefined;
  const node = asNode(definition.node);
  if (node.type === "VariableDeclarator") {
    const binding = node.init && findBinding(node.init);
    const path = findPathInPattern(node.id, variable.name);
    return binding && path ? { ...binding, path: [...binding.path, ...path] } : undefined;
  }
  const request = definition.type === "ImportBinding" && getModuleRequest(asNode(definition.parent));
  if (!request) return undefined;
  const name =
    node.type === "ImportSpecifier" ? getName(node.imported) : node.type === "ImportDefaultSpecifier" && "default";
  return { ...request, path: name ? [name] : [], interop: false, isLive: true };
}

/** An ES module's own top-level variables that it exports, by exported name. */
export function listExportedVariables({ program, scopes }: Syntax): Map<string, Variable> {
  const variables = scopes.find((scope) => scope.type === "module")?.variables ?? [];
  const exported = new Map<string, Variable>();
  for (const statement of program.body) {
    if (statement.type !== "ExportNamedDeclaration" && statement.type !== "ExportDefaultDeclaration") continue;
    const isDefault = statement.type === "ExportDefaultDeclaration";
    for (const variable of variables) {
      if (variable.identifiers.some((identifier) => contains(statement, asNode(identifier)))) {
        exported.set(isDefault ? "default" : variable.name, variable);
      }
    }
    const pairs = isDefault
      ? [["default", getName(statement.declaration)]]
      : statement.source
        ? []
        : statement.specifiers.map(({ exported, local }) => [getName(exported), getName(local)]);
    for (const [name, local] of pairs) {
      const variable = variables.find((candidate) => candidate.name === local);
      if (name && variable) exported.set(name, variable);
    }
  }
  return exported;
}

/** Where `export default` puts a function or class. Without a name, that export is in no scope that could be read. */
export function findPathInDefaultExport({ program, references }: Syntax, target: AnyNode): string[] | undefined {
  const pathIn = (node: AnyNode): string[] | undefined => {
    if (node === target) return [];
    if (node.type === "Identifier") {
      const variable = references.find(({ identifier }) => asNode(identifier) === node)?.resolved;
      const definition = variable?.defs[0] && !isReassigned(variable) && asNode(variable.defs[0].node);
      if (!definition) return undefined;
      const isVariable = definition.type === "VariableDeclarator" && definition.id.type === "Identifier";
      const value = isVariable ? definition.init : definition;
      // Through any other use of its name, an object's members could be replaced.
      const isUntouched = value?.type === "ObjectExpression" && variable.references.length === 2;
      return value === target || isUntouched ? pathIn(value) : undefined;
    }
    // A later spread or computed key could replace it.
    if (node.type !== "ObjectExpression" || !node.properties.every((property) => getPropertyKey(property)))
      return undefined;
    for (const property of node.properties) {
      const rest = property.type === "Property" && property.kind === "init" && pathIn(property.value);
      if (rest) return [getPropertyKey(property)!, ...rest];
    }
    return undefined;
  };
  const statement = program.body.find((node) => node.type === "ExportDefaultDeclaration");
  return statement && pathIn(statement.declaration);
}

/** The names under which a module passes on others' exports, with the names that those have. */
export function listRenamedExports({
  program,
  scopes,
}: Syntax): [name: string | undefined, original: string | undefined][] {
  const variables = scopes.find((scope) => scope.type === "module")?.set;
  return program.body.flatMap((statement) => {
    if (statement.type !== "ExportNamedDeclaration") return [];
    return statement.specifiers.map(({ exported, local }): [string | undefined, string | undefined] => {
      const variable = statement.source ? undefined : variables?.get(getName(local) ?? "");
      return [getName(exported), variable ? getImportBinding(variable)?.path[0] : getName(local)];
    });
  });
}

/** Whether a variable exists once for the whole run: at the top level, or in a function called there at once. */
export function isTopLevel({ program }: Syntax, { scope }: Pick<Variable, "scope">): boolean {
  const block = asNode(scope.block);
  return (
    block === program ||
    program.body.some(
      (node) =>
        node.type === "ExpressionStatement" &&
        node.expression.type === "CallExpression" &&
        node.expression.callee === block,
    )
  );
}

/** The name in `a.name`, `a["name"]` or `{ name: … }`, unless it is computed. */
export function getPropertyKey(node: AnyNode): string | undefined {
  if (node.type !== "MemberExpression" && node.type !== "Property") return undefined;
  const key = node.type === "Property" ? node.key : node.property;
  if (key.type === "Literal") return String(key.value);
  return node.computed ? undefined : getName(key);
}

function getName(node: AnyNode): string | undefined {
  return node.type === "Identifier" ? node.name : getStringValue(node);
}

function getStringValue(node: AnyNode | null | undefined): string | undefined {
  if (node?.type === "TemplateLiteral" && node.expressions.length === 0)
    return node.quasis[0]?.value.cooked ?? undefined;
  return node?.type === "Literal" && typeof node.value === "string" ? node.value : undefined;
}

function getModuleRequest(node: AnyNode): ModuleRequest | undefined {
  // A compiler renames a `require` that the user made with `createRequire`.
  const isRequire = node.type === "CallExpression" && /^require\d*$/.test(getName(node.callee) ?? "");
  const specifier = getStringValue(isRequire ? node.arguments[0] : "source" in node ? node.source : undefined);
  return specifier === undefined ? undefined : { via: isRequire ? "require" : "import", specifier };
}

function findBinding(node: AnyNode): ImportBinding | undefined {
  const request = getModuleRequest(node.type === "AwaitExpression" ? node.argument : node);
  if (request) return node.type === "ImportExpression" ? undefined : { ...request, path: [], interop: false };
  if (node.type === "MemberExpression") {
    const [binding, key] = [findBinding(node.object), getPropertyKey(node)];
    return binding && key !== undefined ? { ...binding, path: [...binding.path, key] } : undefined;
  }
  if (node.type === "AwaitExpression" && node.argument.type === "CallExpression") {
    // tsx follows every `import()` with a `then` that unwraps CommonJS.
    const {
      callee,
      arguments: [unwrap],
    } = node.argument;
    const wrapped =
      callee.type === "MemberExpression" &&
      callee.object.type === "ImportExpression" &&
      getModuleRequest(callee.object);
    return wrapped && unwrap && mentionsEsModule(unwrap) ? { ...wrapped, path: [], interop: false } : undefined;
  }
  if (node.type !== "CallExpression" || !node.arguments[0]) return undefined;
  const binding =
    INTEROP_HELPER.test(getPropertyKey(node.callee) ?? getName(node.callee) ?? "") && findBinding(node.arguments[0]);
  return binding ? { ...binding, interop: true } : undefined;
}

function mentionsEsModule(root: AnyNode): boolean {
  let found = false;
  full(root, (node) => (found ||= getStringValue(node) === "__esModule"));
  return found;
}

function findPathInPattern(pattern: AnyNode, name: string): string[] | undefined {
  if (pattern.type === "Identifier") return pattern.name === name ? [] : undefined;
  for (const property of pattern.type === "ObjectPattern" ? pattern.properties : []) {
    const [key, rest] = [
      getPropertyKey(property),
      property.type === "Property" && findPathInPattern(property.value, name),
    ];
    if (key !== undefined && rest) return [key, ...rest];
  }
  return undefined;
}
