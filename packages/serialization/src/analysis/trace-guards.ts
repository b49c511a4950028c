// Recognizes the conditions under which code fills a cache.
import type { AnyNode } from "acorn";
import { ARGUMENTS, getLocation, type Guard } from "./access-trace.ts";
import { isEmptyLiteral, isLookup } from "./trace-syntax.ts";
import { listAliases, listReads, type Value } from "./trace-values.ts";

export interface EmptyTest {
  guard: Guard;
  isEmptyIfTrue: boolean;
}

/** The tracer, in the frame of the test. */
interface Evaluator {
  evaluate(node: AnyNode): Value;
  extend(value: Value, name: string): Value;
}

/** Recognizes a test of whether something is empty. Its operands are evaluated a second time. */
export function classifyTest(node: AnyNode, evaluator: Evaluator): EmptyTest | undefined {
  const describe = (value: Value, isEmptyIfTrue: boolean, key?: Value): EmptyTest | undefined => {
    const guard = createGuard(value, key !== undefined, key);
    return guard && { guard, isEmptyIfTrue };
  };
  if (node.type === "UnaryExpression" && node.operator === "!") {
    const test = classifyTest(node.argument, evaluator);
    return test && { guard: test.guard, isEmptyIfTrue: !test.isEmptyIfTrue };
  }
  if (node.type === "LogicalExpression") {
    const [left, right] = [classifyTest(node.left, evaluator), classifyTest(node.right, evaluator)];
    const isDisjunction = node.operator === "||";
    const tests = [left, right].filter((test) => test !== undefined);
    const sufficient = tests.find(({ isEmptyIfTrue }) => isEmptyIfTrue !== isDisjunction);
    if (sufficient && sufficient.isEmptyIfTrue) return sufficient;
    if (!left || !right || left.isEmptyIfTrue !== right.isEmptyIfTrue) return undefined;
    const [a, b] = [left.guard, right.guard];
    return {
      ...left,
      guard: {
        ...a,
        locations: [...a.locations, ...b.locations],
        keys: [...a.keys, ...b.keys],
        isKeyComparison: a.isKeyComparison || b.isKeyComparison,
      },
    };
  }
  if (node.type !== "BinaryExpression") return isLookup(node) ? describe(evaluator.evaluate(node), false) : undefined;
  const { operator, left, right } = node;
  if (operator === "in") return describe(evaluator.extend(evaluator.evaluate(right), "*"), false);
  const [first, second] = [left, right].map((side) =>
    side.type === "UnaryExpression" && side.operator === "typeof" ? side.argument : side,
  ) as [AnyNode, AnyNode];
  const [firstValue, secondValue] = [first, second].map((side) => (isLookup(side) ? evaluator.evaluate(side) : [])) as [
    Value,
    Value,
  ];
  const isSize = (value: Value): boolean =>
    listAliases(value).some(({ path }) => path.at(-1) === "#" && path[0] !== ARGUMENTS);
  if (/^[<>]/.test(operator))
    return isSize(firstValue)
      ? describe(firstValue, operator.startsWith("<"), secondValue)
      : isSize(secondValue)
        ? describe(secondValue, operator.startsWith(">"), firstValue)
        : undefined;
  if (!/^[=!]==?$/.test(operator)) return undefined;
  const isEquality = operator.startsWith("=");
  if (isEmptyLiteral(second) || isEmptyLiteral(first)) return describe([...firstValue, ...secondValue], isEquality);
  return describe([...firstValue, ...secondValue], !isEquality, [...firstValue, ...secondValue]);
}

export function createGuard(tested: Value, isKeyComparison: boolean, key: Value = []): Guard | undefined {
  const paths = listAliases(tested)
    .map(({ path }) => path)
    .filter(([root]) => root !== ARGUMENTS);
  if (paths.length === 0) return undefined;
  const isSizeTest = paths.some((path) => path.at(-1) === "#");
  const locations = paths.flatMap((path) =>
    path.at(-1) === "#"
      ? [getLocation(path.slice(0, -1)), getLocation([...path.slice(0, -1), "*"])]
      : getLocation(path),
  );
  const keys = listReads(key).filter(({ path }) => path[0] === ARGUMENTS);
  return {
    locations,
    isKeyed: paths.some((path) => path.at(-1) === "*"),
    isKeyComparison: isKeyComparison && !isSizeTest,
    keys,
    isValid: true,
  };
}
