import { invalidOption, line, parseOptions, recordOf } from "@tsworker/protocol";

/** A value that is quoted as ClassAds need, or an `expression` that is written as given. */
export type ClassAdValue = string | number | boolean | { expression: string } | ClassAdValue[];

/** A line of a submit file for each attribute. */
export function parseClassAds(value: unknown, name: string): string[] {
  return Object.entries(recordOf(expressionOf)(value, name)).map(([key, expression]) => {
    const attribute = /^(?:\+|my\.)?([a-z_]\w*)$/i.exec(key)?.[1];
    if (!attribute) throw invalidOption(`name in ${name}`, key, "give a name of letters, digits and underscores");
    return `MY.${attribute} = ${expression}`;
  });
}

/** Text that condor_submit will not take for a macro. */
export function literal(text: string): string {
  // Nothing escapes these, since they are expanded a second time.
  const macro = /\$\$(\w*\(|\[)|\$\(DOLLAR\)/i.exec(text)?.[0];
  if (macro) throw invalidOption("text", text, `HTCondor would expand the "${macro}" in it`);
  return text.replace(/\$(?=\w*\()/g, "$$(DOLLAR)");
}

function expressionOf(value: unknown, name: string): string {
  if (typeof value === "boolean" || Number.isFinite(value)) return String(value);
  // A backslash stands for itself, except before a quote.
  if (typeof value === "string") return `"${value && literal(line(value, name)).replaceAll('"', '\\"')}"`;
  if (Array.isArray(value) && value.some((item) => typeof item === "string" && item.endsWith("\\")))
    throw invalidOption(name, value, "a string in a list cannot end in a backslash");
  if (Array.isArray(value))
    return `{${value.map((item, index) => expressionOf(item, `${name}[${index}]`)).join(", ")}}`;
  const expression = typeof value === "object" && parseOptions(value, { expression: line }, name).expression;
  if (!expression) throw invalidOption(name, value, "give a string, a number, a boolean, an array or { expression }");
  return expression;
}
