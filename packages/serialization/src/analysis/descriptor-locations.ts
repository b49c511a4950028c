// Which variables and properties may hold a file descriptor. Its value cannot tell, since it is an ordinary integer.
import type { AnyNode } from "acorn";
import { fullAncestor } from "acorn-walk";
import type { Script } from "./script.ts";
import { getPropertyKey } from "./syntax.ts";

/** `fs` functions whose first parameter is a descriptor, and whose names other APIs are unlikely to have. */
const DESCRIPTOR_CONSUMER = /^((read|write)v?Sync|closeSync|f(stat|sync|datasync|truncate|chmod|chown|utimes)(Sync)?)$/;
const DESCRIPTOR_USE = /\b(openSync|(read|write)v?Sync|closeSync|fstat|fsync)|\bfs\w*\.open\b|\bopen\(.*\bfd\b/;

/** Either side is a location, `name()` for the result of a function, or `name(index)` for its parameter. */
type Flow = [source: string, target: string];

const flowsByScript = new WeakMap<Script, Flow[]>();

/**
 * The locations that may hold a descriptor: the name of a variable or a property, or that name followed by `*` for the
 * items of a collection. Names are not resolved to scopes, so the caller must also check the value.
 */
export function findDescriptorLocations(scripts: Script[]): Set<string> {
  if (!scripts.some(({ source }) => DESCRIPTOR_USE.test(source))) return new Set();
  const flows = scripts.flatMap((script) => flowsByScript.getOrInsertComputed(script, listFlows));
  const flowsBySource = Map.groupBy(flows, ([source]) => source);
  const locations = new Set(["openSync()"]);
  for (const location of locations) for (const [, target] of flowsBySource.get(location) ?? []) locations.add(target);
  locations.delete("openSync()");
  return locations;
}

function listFlows(script: Script): Flow[] {
  const flows: Flow[] = [];
  const addFlow = (value: AnyNode | null | undefined, target: string | undefined): void => {
    if (!value || target === undefined) return;
    for (const source of listSources(value)) flows.push([source, target]);
    if (value.type === "ArrayExpression") for (const item of value.elements) addFlow(item, `${target}*`);
    // `names.map((name) => openSync(name))`
    if (value.type === "CallExpression" && /^(map|from)$/.test(getPropertyKey(value.callee) ?? "")) {
      const callback = value.arguments.at(-1);
      if (callback?.type === "ArrowFunctionExpression") addFlow(callback.body, `${target}*`);
    }
  };
  const addDescriptor = (node: AnyNode | undefined): void => {
    for (const target of node ? listSources(node) : []) flows.push(["openSync()", target]);
  };
  fullAncestor(tryParse(script), (node, _, ancestors) => {
    if (node.type === "VariableDeclarator") addFlow(node.init, getLocation(node.id));
    else if (node.type === "AssignmentExpression") addFlow(node.right, getLocation(node.left));
    else if (node.type === "Property" || node.type === "PropertyDefinition") addFlow(node.value, getLocation(node.key));
    else if (node.type === "ReturnStatement") {
      const name = getFunctionName(ancestors.slice(0, ancestors.findLastIndex((outer) => "params" in outer) + 1));
      addFlow(node.argument, name && `${name}()`);
    } else if (node.type === "ImportSpecifier") {
      const [imported, local] = [getLocation(node.imported)!, node.local.name];
      flows.push([imported, local], [`${imported}()`, `${local}()`]);
    } else if ("params" in node) {
      const name = getFunctionName(ancestors);
      if (name === undefined) return;
      addFlow(node.body, `${name}()`);
      for (const [index, parameter] of node.params.entries())
        for (const target of listSources(parameter)) flows.push([`${name}(${index})`, target]);
    } else if (node.type === "CallExpression" || node.type === "NewExpression") {
      const [name = "", last] = [getLocation(node.callee), node.arguments.at(-1)];
      node.arguments.forEach((argument, index) => addFlow(argument, `${name}(${index})`));
      const receiver = node.callee.type === "MemberExpression" ? getLocation(node.callee.object) : undefined;
      if (DESCRIPTOR_CONSUMER.test(name) || (receiver === "fs" && /^((read|write)v?|close)$/.test(name)))
        addDescriptor(node.arguments[0]);
      else if (name === "open" && last && "params" in last) addDescriptor(last.params[1]);
      else if (receiver !== undefined && /^(set|add|push|unshift|getOrInsert)$/.test(name))
        addFlow(last, `${receiver}*`);
    }
  });
  return flows;
}

/** A script that cannot be parsed is rejected where a task reaches it. */
function tryParse(script: Script): AnyNode {
  try {
    return script.syntax.program;
  } catch {
    return { type: "EmptyStatement", start: 0, end: 0 };
  }
}

/** The locations whose value an expression may have. */
function listSources(node: AnyNode): string[] {
  switch (node.type) {
    case "ConditionalExpression":
      return [node.consequent, node.alternate].flatMap(listSources);
    case "LogicalExpression":
    case "AssignmentExpression":
    case "AssignmentPattern":
      return [node.left, node.right].flatMap(listSources);
    case "AwaitExpression":
      return listSources(node.argument);
    case "ChainExpression":
      return listSources(node.expression);
    case "CallExpression": {
      const { callee } = node;
      const isItem = callee.type === "MemberExpression" && /^(get|at|pop|shift)$/.test(getPropertyKey(callee) ?? "");
      const name = getLocation(isItem ? callee.object : callee);
      return name === undefined ? [] : [name + (isItem ? "*" : "()")];
    }
    default: {
      const location = node.type === "Literal" ? undefined : getLocation(node);
      return location === undefined ? [] : [location];
    }
  }
}

function getLocation(node: AnyNode): string | undefined {
  if (node.type === "Identifier") return node.name;
  if (node.type === "PrivateIdentifier") return `#${node.name}`;
  if (node.type === "Literal") return String(node.value);
  // Compilers call an import as `(0, module.name)()`.
  if (node.type === "SequenceExpression") return getLocation(node.expressions.at(-1)!);
  if (node.type !== "MemberExpression") return undefined;
  const isNamed = !node.computed || (node.property.type === "Literal" && typeof node.property.value === "string");
  if (isNamed) return getLocation(node.property);
  const collection = getLocation(node.object);
  return collection && `${collection}*`;
}

/** The name by which the function at the end of `ancestors` is called. A constructor has that of its class. */
function getFunctionName(ancestors: AnyNode[]): string | undefined {
  const [node, parent] = [ancestors.at(-1), ancestors.at(-2)];
  if (parent?.type === "MethodDefinition" && parent.kind === "constructor")
    return getFunctionName(ancestors.slice(0, -3));
  if (parent?.type === "VariableDeclarator") return getLocation(parent.id);
  if (parent?.type === "AssignmentExpression") return getLocation(parent.left);
  if (parent && "key" in parent) return getLocation(parent.key);
  return node && "id" in node && node.id ? getLocation(node.id) : undefined;
}
