// What the source of a top-level variable's initializer says about its value.
import type { AnyNode } from "acorn";
import { fullAncestor } from "acorn-walk";
import type { Variable as DeclaredVariable } from "eslint-scope";
import { inspectClosure } from "../analysis/inspect-closure.ts";
import { readPrivateFields } from "../analysis/private-fields.ts";
import type { Script } from "../analysis/script.ts";
import {
  asNode,
  contains,
  findModuleRequests,
  getImportBinding,
  isTopLevel,
  getPropertyKey,
  type ImportBinding,
} from "../analysis/syntax.ts";
import { isDefinedBySource } from "../closures/describe-closure.ts";
import type { Binding } from "./bindings.ts";
import { HOST_NAME_VARIABLE } from "./state-format.ts";

/** A part of a value that depends on the host. With `environment`, it does so only through these variables. */
export interface HostFact {
  path: string[];
  environment: string[] | undefined;
}

/** The script and the declaration that an import refers to. */
export type ImportResolver = (binding: ImportBinding, importer: Script) => Binding | undefined;

const HOST_MODULES = /^(node:)?(os|worker_threads|cluster)$/;
const HOST_PROPERTIES =
  /^(pid|ppid|arch|platform|execPath|versions?|getuid|uptime|hardwareConcurrency|\w+Memory|\w+Usage)$/;

const NONDETERMINISTIC_CALLEE = /(^|\.)(now|random(UUID\w*|Bytes|Int)?|getRandomValues|hrtime(\.bigint)?|Now\.\w+)\)?$/;
const RANDOM_ID_PACKAGES = /^(uuid|nanoid|ulidx?|@paralleldrive\/cuid2)$/;

/** The functions of `node:os` whose results follow from environment variables. */
const DIRECTORY_VARIABLES = new Map<string | undefined, string[]>([
  ["tmpdir", ["TMPDIR", "TMP", "TEMP"]],
  ["homedir", ["HOME", "USERPROFILE"]],
]);

interface HostReads {
  isHost: boolean;
  /** It reads the clock or a random source, so each thread would compute another value. */
  isNondeterministic: boolean;
  environment: Set<string>;
}

/** Whether `value` is certain to be what the initializer of `binding` gives in any process. */
export function isInitialValue(binding: Binding, value: unknown): boolean {
  const { declaration } = binding;
  const definition = declaration?.defs[0] && asNode(declaration.defs[0].node);
  if (definition?.type === "VariableDeclarator" && !definition.init) return value === undefined;
  const initializer = getInitializer(binding);
  return initializer !== undefined && matchesLiteral(initializer, value);
}

/** The parts of the value of `binding` whose initializers read facts about the host. */
export function findHostFacts(binding: Binding, resolveImport: ImportResolver): HostFact[] {
  const initializer = getInitializer(binding);
  const search = (node: AnyNode, path: string[]): HostFact[] => {
    const literal = unwrapFreeze(node);
    if (literal.type === "ObjectExpression")
      return literal.properties.flatMap((part) =>
        part.type === "Property" && getPropertyKey(part) ? search(part.value, [...path, getPropertyKey(part)!]) : [],
      );
    if (/Function|Class/.test(literal.type)) return [];
    const reads = createReads();
    collectHostReads(node, binding.script!, reads, resolveImport, new Set());
    // In `process.env.JOB_ID ?? randomUUID()`, the job's variable takes precedence.
    if (reads.isNondeterministic) return literal.type === "LogicalExpression" ? search(literal.left, path) : [];
    if (reads.isHost) return [{ path, environment: undefined }];
    return reads.environment.size > 0 ? [{ path, environment: [...reads.environment] }] : [];
  };
  const declarator = binding.declaration?.defs[0] && asNode(binding.declaration.defs[0].node);
  const isDestructured = declarator?.type === "VariableDeclarator" && declarator.id.type !== "Identifier";
  return isDestructured ? search(declarator, []) : initializer ? search(initializer, []) : [];
}

function getInitializer({ declaration, script, name }: Binding): AnyNode | undefined {
  const definition = declaration?.defs[0] && asNode(declaration.defs[0].node);
  if (definition?.type === "VariableDeclarator")
    return (definition.id.type === "Identifier" && definition.init) || undefined;
  if (definition) return definition;
  const expressions = (script?.syntax.program.body ?? []).flatMap((statement): AnyNode[] => {
    if (statement.type === "ExportDefaultDeclaration") return name === "default" ? [statement.declaration] : [];
    const assignment = statement.type === "ExpressionStatement" && statement.expression;
    if (!assignment || assignment.type !== "AssignmentExpression") return [];
    const target = script!.source.slice(assignment.left.start, assignment.left.end);
    return target === name || target === `module.${name}` ? [assignment.right] : [];
  });
  return expressions.at(-1);
}

function createReads(): HostReads {
  return { isHost: false, isNondeterministic: false, environment: new Set() };
}

function collectHostReads(
  root: AnyNode,
  script: Script,
  reads: HostReads,
  resolveImport: ImportResolver,
  visited: Set<DeclaredVariable>,
): void {
  const getText = ({ start, end }: AnyNode): string => script.source.slice(start, end);
  const memberNames = new Map<AnyNode, string>();
  fullAncestor(root, (node, _, ancestors) => {
    const [object, parts] =
      node.type === "MemberExpression"
        ? [node.object, [node]]
        : node.type === "VariableDeclarator" && node.id.type === "ObjectPattern"
          ? [node.init, node.id.properties]
          : [];
    for (const key of parts?.map(getPropertyKey) ?? []) {
      if (!object || key === undefined) continue;
      if (node.type === "MemberExpression") memberNames.set(object, key);
      if (/^(process\.)?env$/.test(getText(object))) reads.environment.add(key);
      reads.isHost ||= /^(process|navigator)$/.test(getText(object)) && HOST_PROPERTIES.test(key);
    }
    // A temporary directory may exist only on the host that created it.
    if ("callee" in node && /\bmkdtemp\w*\)?$/.test(getText(node.callee))) reads.environment.add(HOST_NAME_VARIABLE);
    // The methods of a class run after the initializer that constructs it.
    if ("callee" in node && !ancestors.some(({ type }) => type === "ClassBody")) {
      const callee = getText(node.callee);
      reads.isNondeterministic ||= NONDETERMINISTIC_CALLEE.test(callee) || (callee === "Date" && !node.arguments[0]);
    }
  });
  reads.isHost ||= findModuleRequests(root).some(({ specifier }) => HOST_MODULES.test(specifier));
  for (const { identifier, resolved } of script.syntax.references) {
    if (!resolved || !contains(root, asNode(identifier)) || !isTopLevel(script.syntax, resolved)) continue;
    const imported = getImportBinding(resolved);
    const memberName = memberNames.get(asNode(identifier));
    if (imported && HOST_MODULES.test(imported.specifier)) {
      const variables = DIRECTORY_VARIABLES.get(imported.path.find((name) => name !== "default") ?? memberName);
      reads.isHost ||= !variables;
      for (const variable of variables ?? []) reads.environment.add(variable);
      continue;
    }
    reads.isNondeterministic ||= RANDOM_ID_PACKAGES.test(imported?.specifier ?? "");
    if (visited.has(resolved)) continue;
    visited.add(resolved);
    const origin = imported ? resolveImport(imported, script) : { script, declaration: resolved };
    const definition = origin?.declaration?.defs[0];
    if (!definition) continue;
    const node = asNode(definition.node);
    const isRecord =
      node.type === "VariableDeclarator" && node.init && unwrapFreeze(node.init).type === "ObjectExpression";
    // An object of settings may have one host fact among many properties, which says nothing about its readers.
    const originReads = isRecord ? createReads() : reads;
    collectHostReads(node, origin.script!, originReads, resolveImport, isRecord ? new Set(visited) : visited);
    reads.isNondeterministic ||= originReads.isNondeterministic;
  }
}

function matchesLiteral(node: AnyNode, value: unknown): boolean {
  const literal = unwrapFreeze(node);
  switch (literal.type) {
    case "Literal":
      return literal.regex ? value instanceof RegExp && String(value) === literal.raw : Object.is(literal.value, value);
    case "UnaryExpression":
      return literal.operator === "-" && typeof value === "number" && matchesLiteral(literal.argument, -value);
    case "ArrayExpression":
      return (
        Array.isArray(value) &&
        value.length === literal.elements.length &&
        literal.elements.every((item, index) => item && matchesLiteral(item, value[index]))
      );
    case "ObjectExpression": {
      const entries =
        typeof value === "object" && value !== null
          ? Object.entries(Object.getOwnPropertyDescriptors(value))
          : undefined;
      return (
        entries?.length === literal.properties.length &&
        literal.properties.every(
          (part, index) =>
            part.type === "Property" &&
            getPropertyKey(part) === entries[index]![0] &&
            matchesLiteral(part.value, entries[index]![1].value),
        )
      );
    }
    case "NewExpression":
      return literal.arguments.length === 0 && (value instanceof Map || value instanceof Set) && value.size === 0;
    case "FunctionDeclaration":
    case "FunctionExpression":
    case "ArrowFunctionExpression":
    case "ClassDeclaration":
    case "ClassExpression":
      return typeof value === "function" && isUnmodifiedFunction(value, literal);
    default:
      return false;
  }
}

function isUnmodifiedFunction(fn: object, node: AnyNode): boolean {
  const analysis = inspectClosure(fn)?.analysis;
  const holders = [fn, Object(Reflect.get(fn, "prototype")) as object];
  const members = holders.flatMap((holder) => Object.entries(Object.getOwnPropertyDescriptors(holder)));
  return (
    analysis?.node === node &&
    readPrivateFields(fn).length === 0 &&
    members.every(
      ([key, { value, enumerable }]) =>
        !enumerable && (typeof value !== "function" || key === "constructor" || isDefinedBySource(value, fn)),
    )
  );
}

function unwrapFreeze(node: AnyNode): AnyNode {
  const isFreeze = node.type === "CallExpression" && /^(freeze|seal)$/.test(getPropertyKey(node.callee) ?? "");
  return isFreeze && node.arguments[0] ? node.arguments[0] : node;
}
