import type { Debugger } from "node:inspector";
import { getLineInfo, type AnyNode, type Class, type PrivateIdentifier, type PropertyDefinition } from "acorn";
import { full, fullAncestor } from "acorn-walk";
import type { Reference, Scope, Variable } from "eslint-scope";
import { IMPORT_META, LEXICAL_THIS, PARENT_CLASS, type FunctionCode } from "../closures/descriptors.ts";
import { classifyScript } from "../modules/classify.ts";
import { COMMONJS_VARIABLES } from "../modules/instrument.ts";
import { SerializationError } from "../values/serialization-error.ts";
import { isBuiltInGlobal } from "./globals.ts";
import { isAssignedInFunction, isModuleScope } from "./module-variables.ts";
import type { Script } from "./script.ts";
import {
  asNode,
  contains,
  findModuleRequests,
  getImportBinding,
  isReassigned,
  isTopLevel,
  getPropertyKey,
  type ImportBinding,
  type ModuleRequest,
} from "./syntax.ts";

/** esbuild's helper that restores the names of functions. The rebuilt function is given one of its own. */
export const NAME_HELPER = "__name";

const LINE_BREAK = /\r\n|[\n\r\u2028\u2029]/g;

/** All that the source says about the functions made at one place in a script. Their values are read each time. */
export interface FunctionAnalysis {
  id: number;
  script: Script;
  node: AnyNode;
  code: Pick<FunctionCode, "head" | "source" | "line" | "column" | "strict" | "globals">;
  freeVariables: FreeVariable[];
  requests: ModuleRequest[];
  hasComputedRequest: boolean;
  /** The properties of built-in globals that it uses by name, as in `Math.random` and `globalThis.cache`. */
  globalPaths: string[][];
  /** Why it cannot be rebuilt from its source, if so. */
  rejection: string | undefined;
  /** The static private fields that are sent as values, since their initializers are removed. */
  staticPrivateNames: string[];
  isClass: boolean;
  usesThis: boolean;
  /** It is an arrow function that uses the `this` of the code around it. */
  capturesThis: boolean;
  /** It is made as the script loads, not by a function that may be called later. */
  isCreatedAtLoad: boolean;
  /** It would do the same anywhere, so any function with its text is as good as this one. */
  isSelfContained: boolean;
}

export interface FreeVariable {
  name: string;
  /** Where it is declared. Undefined for what only the engine knows of, such as `require`. */
  declaredAt: number | undefined;
  binding: ImportBinding | undefined;
  /** For each use, the properties read from it by name, as in `config.steps`. */
  members: string[][];
  isAssignedHere: boolean;
  isAssignedAnywhere: boolean;
  /** Code other than that which declares it assigns to it. */
  assignedInFunction: boolean;
  /** It is at the top level of its file. `topLevel` also covers a function that the top level calls at once. */
  isModuleVariable: boolean;
  /** The constants of its scope, and those among them that hold an object which that scope creates. */
  constantSiblings: string[];
  freshSiblings: string[];
  /** Once it has a value, it never gets another, unless it is an import whose module gives it one. */
  isFixed: boolean;
  topLevel: boolean;
  /** It is evaluated when a class is defined, as a computed key. */
  usedInClassDefinition: boolean;
}

interface Edit {
  start: number;
  end: number;
  text: string;
}

const CAPTURED_THIS: FreeVariable = {
  name: LEXICAL_THIS,
  declaredAt: -1,
  binding: undefined,
  members: [[]],
  isAssignedHere: false,
  isAssignedAnywhere: false,
  assignedInFunction: false,
  isModuleVariable: false,
  constantSiblings: [],
  freshSiblings: [],
  isFixed: true,
  topLevel: false,
  usedInClassDefinition: false,
};

let nextId = 0;

const sites = new WeakMap<Script, Map<string, FunctionAnalysis>>();

export function analyzeFunction(script: Script, location: Debugger.Location, text: string): FunctionAnalysis {
  const known = sites.getOrInsertComputed(script, () => new Map<string, FunctionAnalysis>());
  const key = `${location.lineNumber}:${location.columnNumber}:${text.length}`;
  return known.getOrInsertComputed(key, () => analyze(script, location, text));
}

function analyze(script: Script, location: Debugger.Location, text: string): FunctionAnalysis {
  const textStart = (script.restored?.engineSource ?? script.source).lastIndexOf(text, getOffset(script, location));
  const range = { start: textStart, end: textStart + text.length };
  const scope = script.syntax.scopes.find(({ type, block }) => {
    return (
      (type === "function" || type === "class") &&
      asNode(block).end === range.end &&
      contains(range, asNode(block)) &&
      asNode(block).type !== "Program"
    );
  });
  if (textStart < 0 || !scope) throw new SerializationError("its source cannot be found. Wrap it in an arrow function");
  const node = asNode(scope.block);
  const isClass = node.type === "ClassDeclaration" || node.type === "ClassExpression";
  const edits = isClass ? listClassEdits(node) : [];
  const uses = scan(node, edits);
  const [head, start] = getExpressionStart(script, node);
  const { line, column } = getLineInfo(script.source, start);

  const outward = script.syntax.references.filter(({ identifier, resolved }) => {
    const use = asNode(identifier);
    const isLocal =
      resolved && contains(node, asNode(resolved.scope.block)) && asNode(resolved.scope.block).type !== "Program";
    return (
      contains(node, use) && !isLocal && !edits.some((edit) => contains(edit, use)) && identifier.name !== NAME_HELPER
    );
  });
  const isGlobal = ({ identifier, resolved }: Reference): boolean =>
    !resolved && (identifier.name === "arguments" || isBuiltInGlobal(identifier.name));
  const captured = outward.filter((reference) => !isGlobal(reference));
  if (uses.hasDirectEval) captured.push(...listEvalReferences(script, scope));
  const globalPaths = outward.filter(isGlobal).flatMap(({ identifier }) => {
    const members = uses.members.get(asNode(identifier)) ?? [];
    if (/^global(This)?$/.test(identifier.name)) return [members.slice(0, 1)];
    return /^(Math|Date|JSON|Object|Array|Number|String)$/.test(identifier.name) && members[0]
      ? [[identifier.name, members[0]]]
      : [];
  });
  return {
    id: nextId++,
    globalPaths: [...new Map(globalPaths.map((path) => [path.join(), path])).values()],
    rejection: uses.rejection,
    staticPrivateNames: isClass
      ? listStaticPrivateState(node).map(({ key }) => `#${(key as PrivateIdentifier).name}`)
      : [],
    script,
    node,
    code: {
      head,
      source: applyEdits(script.source.slice(start, node.end), start, [...edits, ...uses.edits]),
      line: script.startLine + line - 1,
      column,
      strict: scope.isStrict,
      globals: listNames(outward.filter(isGlobal)),
    },
    freeVariables: [
      ...listNames(captured).map((name) =>
        describeFreeVariable(
          script,
          node,
          captured.filter(({ identifier }) => identifier.name === name),
          uses,
        ),
      ),
      ...(uses.capturesThis ? [CAPTURED_THIS] : []),
    ],
    requests: findModuleRequests(node),
    hasComputedRequest: hasComputedRequest(node),
    isClass,
    usesThis: uses.usesThis,
    capturesThis: uses.capturesThis,
    isCreatedAtLoad: isTopLevel(script.syntax, { scope: scope.upper!.variableScope }),
    isSelfContained: !isClass && outward.length === 0 && !uses.usesImport && !uses.capturesThis,
  };
}

/** Whether code under `root` loads a module whose specifier is not a constant string. */
export function hasComputedRequest(root: AnyNode): boolean {
  let isFound = false;
  full(root, (node) => {
    const isRequire =
      node.type === "CallExpression" && node.callee.type === "Identifier" && /^require\d*$/.test(node.callee.name);
    const specifier = isRequire ? node.arguments[0] : node.type === "ImportExpression" ? node.source : undefined;
    if (specifier && specifier.type !== "Literal")
      isFound ||= specifier.type !== "TemplateLiteral" || specifier.expressions.length > 0;
  });
  return isFound;
}

/**
 * A reference to each outer variable that a direct `eval` in `scope` may read. Those of an entry script are copied, and
 * some cannot be, so there only the variables that the function's text names count.
 */
function listEvalReferences(script: Script, scope: Scope): Reference[] {
  const node = asNode(scope.block);
  const words = new Set(script.source.slice(node.start, node.end).match(/[\w$]+/g));
  const isProject = classifyScript(script) === "project";
  const variables = new Map<string, Variable>();
  for (let outer: Scope | null = scope; outer; outer = outer.upper)
    for (const variable of outer.variables) variables.getOrInsert(variable.name, variable);
  return [...variables.values()]
    .filter(({ name, identifiers: [identifier], scope: { block } }) => {
      return identifier && name !== NAME_HELPER && asNode(block) !== node && (isProject || words.has(name));
    })
    .map(
      (resolved) => ({ identifier: resolved.identifiers[0], resolved, from: scope, isWrite: () => false }) as Reference,
    );
}

function listNames(references: Reference[]): string[] {
  return [...new Set(references.map(({ identifier }) => identifier.name))];
}

/** A `var` in a loop is set again by its declaration, a sloppy parameter through `arguments`, and anything by `eval`. */
export function isConstantVariable({ source }: Script, variable: Variable): boolean {
  const [{ type, parent } = {}, ...others] = variable.defs;
  const kind = parent && "kind" in parent ? parent.kind : undefined;
  if (kind === "const" || type === "ImportBinding") return true;
  if (!type || kind === "var" || others.length > 0 || isReassigned(variable)) return false;
  return variable.scope.isStrict && !/\beval\s*\(/.test(source);
}

function isInWith(scope: Scope | null): boolean {
  return scope !== null && (scope.type === "with" || isInWith(scope.upper));
}

function describeFreeVariable(script: Script, node: AnyNode, references: Reference[], uses: Uses): FreeVariable {
  const { identifier, resolved } = references[0]!;
  const declaration = resolved?.identifiers[0] && asNode(resolved.identifiers[0]);
  const siblings =
    resolved && isReassigned(resolved)
      ? resolved.scope.variables.filter((sibling) => sibling.defs[0] && !isReassigned(sibling))
      : [];
  return {
    name: identifier.name,
    assignedInFunction: resolved
      ? isAssignedInFunction(resolved) || (!isConstantVariable(script, resolved) && /\beval\s*\(/.test(script.source))
      : false,
    isModuleVariable: resolved
      ? isModuleScope(script.syntax, resolved.scope)
      : COMMONJS_VARIABLES.includes(identifier.name),
    constantSiblings: siblings.map(({ name }) => name),
    freshSiblings: siblings.filter(holdsFreshObject).map(({ name }) => name),
    declaredAt: declaration?.start,
    binding: resolved ? getImportBinding(resolved) : undefined,
    members: references.map((reference) => uses.members.get(asNode(reference.identifier)) ?? []),
    isAssignedHere: references.some((reference) => reference.isWrite()),
    isAssignedAnywhere: resolved ? isReassigned(resolved) : false,
    isFixed: resolved && !references.some(({ from }) => isInWith(from)) ? isConstantVariable(script, resolved) : false,
    topLevel: resolved ? isTopLevel(script.syntax, resolved) : false,
    usedInClassDefinition: references.some(({ from }) => from.type === "class" && asNode(from.block) === node),
  };
}

function holdsFreshObject({ defs: [definition] }: Variable): boolean {
  const node = asNode(definition!.node);
  if (node.type !== "VariableDeclarator")
    return definition!.type === "FunctionName" || definition!.type === "ClassName";
  return (
    node.id.type === "Identifier" && /^(Object|Array|New|Class|(Arrow)?Function)Expression$/.test(node.init?.type ?? "")
  );
}

interface Uses {
  rejection?: string;
  usesThis: boolean;
  usesImport: boolean;
  hasDirectEval?: boolean;
  capturesThis: boolean;
  edits: Edit[];
  members: Map<AnyNode, string[]>;
}

/** Finds what a function takes from its surroundings by other means than a name, and what cannot be read. */
function scan(root: AnyNode, blanked: Edit[]): Uses {
  const uses: Uses = { usesThis: false, usesImport: false, capturesThis: false, edits: [], members: new Map() };
  fullAncestor(root, (node, _, ancestors) => {
    if (blanked.some((edit) => contains(edit, node))) return;
    const inside = (pattern: RegExp): boolean => ancestors.some(({ type }) => pattern.test(type));
    const isMeta = node.type === "MetaProperty" && node.meta.name === "import";
    if (isMeta) uses.edits.push({ start: node.start, end: node.end, text: IMPORT_META });
    if (isMeta || node.type === "ImportExpression") uses.usesImport = true;
    if (node.type === "CallExpression" && node.callee.type === "Identifier" && node.callee.name === "eval")
      uses.hasDirectEval = true;
    if (node.type === "ThisExpression") {
      uses.usesThis = true;
      if (!inside(/^(Function|Class)(Expression|Declaration)$/)) {
        uses.capturesThis = true;
        uses.edits.push({ start: node.start, end: node.end, text: LEXICAL_THIS });
      }
    }
    if (node.type === "Super" && !inside(/^(ClassBody|ObjectExpression)$/))
      uses.rejection ??= "it uses `super` outside its class. Export that class from a module of its own";
    if (node.type !== "MemberExpression") return;
    if (node.property.type === "PrivateIdentifier" && !inside(/^ClassBody$/)) {
      uses.rejection ??= `it uses #${node.property.name} outside its class. Copy that into a variable first`;
    }
    const path = [];
    let base: AnyNode = node;
    for (; base.type === "MemberExpression" && getPropertyKey(base) !== undefined; base = base.object)
      path.unshift(getPropertyKey(base)!);
    // The walk goes outwards, so the longest path comes last.
    if (path.length > 0) uses.members.set(base, path);
  });
  return uses;
}

/** A class's parent and static fields are sent as the values they have now, so their code must not run again. */
function listClassEdits(node: Class): Edit[] {
  const { superClass, body } = node;
  const edits: Edit[] = superClass ? [{ start: superClass.start, end: superClass.end, text: PARENT_CLASS }] : [];
  for (const member of body.body) {
    const isStaticField = member.type === "PropertyDefinition" && member.static;
    if (isStaticField && member.key.type === "PrivateIdentifier") continue;
    if (isStaticField || member.type === "StaticBlock") edits.push({ start: member.start, end: member.end, text: ";" });
  }
  for (const { key, end, value } of listStaticPrivateState(node))
    if (value) edits.push({ start: key.end, end, text: ";" });
  return edits;
}

/** A constant with a literal value stays in the source. */
function listStaticPrivateState({ body }: Class): PropertyDefinition[] {
  return body.body.filter(
    (member): member is PropertyDefinition =>
      member.type === "PropertyDefinition" &&
      member.static &&
      member.key.type === "PrivateIdentifier" &&
      (member.value?.type !== "Literal" || assignsPrivate(body, member.key.name)),
  );
}

function assignsPrivate(body: AnyNode, name: string): boolean {
  let assigns = false;
  fullAncestor(body, (node) => {
    const target = node.type === "AssignmentExpression" ? node.left : node.type === "UpdateExpression" && node.argument;
    assigns ||=
      target &&
      target.type === "MemberExpression" &&
      target.property.type === "PrivateIdentifier" &&
      target.property.name === name;
  });
  return assigns;
}

/** A method is no expression, and a declaration's name means the variable outside it, so both get a new head. */
function getExpressionStart({ source }: Script, node: AnyNode): [head: string, start: number] {
  const isMethod = node.type === "FunctionExpression" && source[node.start] === "(";
  if (!isMethod && !(node.type === "FunctionDeclaration" && node.id)) return ["", node.start];
  return [`${node.async ? "async " : ""}function${node.generator ? "*" : ""}`, node.id?.end ?? node.start];
}

/** Pads each edit with blanks, so that every other position stays where stack traces expect it. */
function applyEdits(source: string, offset: number, edits: Edit[]): string {
  return edits.reduce((edited, { start, end, text }) => {
    const padding = edited.slice(start - offset + text.length, end - offset).replace(/./g, " ");
    return edited.slice(0, start - offset) + text + padding + edited.slice(end - offset);
  }, source);
}

function getOffset(
  { source, startLine, restored }: Script,
  { lineNumber, columnNumber = 0 }: Debugger.Location,
): number {
  const lineBreak = lineNumber > startLine ? [...source.matchAll(LINE_BREAK)][lineNumber - startLine - 1] : undefined;
  return (lineBreak ? lineBreak.index + lineBreak[0].length : (restored?.headerLength ?? 0)) + columnNumber;
}
