// Finds the modules that an `import()` or `require()` with a computed specifier may have loaded.
import { relative } from "node:path";
import type { AnyNode } from "acorn";
import type { Variable } from "eslint-scope";
import { getPackageRoot, readPackageInfo } from "../modules/installed-packages.ts";
import { listValueSources } from "./expressions.ts";

const MAX_ALIAS_DEPTH = 4;
const ANY_TEXT = ".*";
const QUOTED_SPECIFIER = /["'`]((?:@[\w.-]+\/)?[\w-][\w./-]*)["'`]/g;

/** The source of a regular expression that matches every value of `node`. */
export function getSpecifierPattern(node: AnyNode, variables: Map<AnyNode, Variable>, depth = 0): string {
  const getPattern = (part: AnyNode): string => getSpecifierPattern(part, variables, depth);
  if (node.type === "Literal") return RegExp.escape(String(node.value));
  if (node.type === "BinaryExpression" && node.operator === "+") return getPattern(node.left) + getPattern(node.right);
  if (node.type === "TemplateLiteral")
    return node.quasis
      .map(
        ({ value, tail }, index) =>
          RegExp.escape(value.cooked ?? "") + (tail ? "" : getPattern(node.expressions[index]!)),
      )
      .join("");
  const variable = variables.get(node);
  const sources = variable?.defs[0]?.type === "Variable" && depth < MAX_ALIAS_DEPTH ? listValueSources(variable) : [];
  // A loop variable has the collection as its source, and no initializer.
  const isConstant =
    sources.length === 1 &&
    sources[0]!.path.length === 0 &&
    variable!.references.every((use) => use.init === true || !use.isWrite());
  return isConstant ? getSpecifierPattern(sources[0]!.expression, variables, depth + 1) : ANY_TEXT;
}

/** The specifiers that match `pattern`, among the files of packages in `loadedPaths` and the strings in `source`. */
export function listMatchingSpecifiers(pattern: string, source: string, loadedPaths: Iterable<string>): string[] {
  const packageNames = new Set<string>();
  const specifiers = new Set<string>();
  for (const path of loadedPaths) {
    const root = getPackageRoot(path);
    if (!root) continue;
    const { name } = readPackageInfo(root);
    packageNames.add(name);
    // Without a fixed start, every internal file of every package would match.
    if (pattern.startsWith(ANY_TEXT)) continue;
    // An export map usually omits the build directory and the extension.
    const segments = relative(root, path).split("/");
    for (const start of segments.keys()) {
      const specifier = [name, ...segments.slice(start)].join("/");
      specifiers.add(specifier).add(specifier.replace(/(\/index)?\.[cm]?js$/, ""));
    }
  }
  for (const [, text] of source.matchAll(QUOTED_SPECIFIER))
    if (packageNames.has(text!.split("/", text!.startsWith("@") ? 2 : 1).join("/"))) specifiers.add(text!);
  const expression = new RegExp(`^${pattern}$`);
  return [...specifiers].filter((specifier) => expression.test(specifier));
}
