const CONDITIONS_PREFIX = "--conditions=";

/** The flags without a value that affect which file a specifier resolves to, or the format in which it loads. */
const RESOLUTION_SWITCH =
  /^--(no-)?(preserve-symlinks|addons|global-search-paths|(experimental-)?require-module|experimental-(detect-module|import-meta-resolve|addon-modules))$/;

const NODE_OPTIONS_ARGUMENT = /(?:[^ "]|"(?:\\.|[^"\\])*")+/gs;

// Read on load, because Node ignores changes to these variables after start-up.
const startupFlags = partitionArguments([
  ...(process.env.NODE_PRESERVE_SYMLINKS === "1" ? ["--preserve-symlinks"] : []),
  ...splitNodeOptions(process.env.NODE_OPTIONS ?? ""),
  ...process.execArgv,
]).resolutionFlags;

/** The flags of this process that affect module resolution, from `execArgv` and `NODE_OPTIONS`, one argument each. */
export function getResolutionFlags(): string[] {
  return startupFlags;
}

/** The export conditions that the flags of this process enable, except `import` and `require`. */
export function getExportConditions(): string[] {
  return [
    "node",
    ...(isFlagEnabled("addons", true) ? ["node-addons"] : []),
    ...(process.features.require_module ? ["module-sync"] : []),
    ...startupFlags.flatMap((flag) => (flag.startsWith(CONDITIONS_PREFIX) ? flag.slice(CONDITIONS_PREFIX.length) : [])),
  ];
}

export function isPreservingSymlinks(): boolean {
  return isFlagEnabled("preserve-symlinks", false);
}

/** Returns `nodeOptions`, a value of `NODE_OPTIONS`, without the flags that affect module resolution. */
export function removeResolutionFlags(nodeOptions: string): string {
  const { otherArguments } = partitionArguments(splitNodeOptions(nodeOptions));
  return otherArguments.map((argument) => `"${argument.replace(/["\\]/g, "\\$&")}"`).join(" ");
}

function isFlagEnabled(name: string, isEnabledByDefault: boolean): boolean {
  const lastFlag = startupFlags.findLast((flag) => flag === `--${name}` || flag === `--no-${name}`);
  return lastFlag === undefined ? isEnabledByDefault : lastFlag === `--${name}`;
}

/** Splits as Node does: at spaces outside double quotes, with backslash escapes only inside them. */
function splitNodeOptions(nodeOptions: string): string[] {
  return (nodeOptions.match(NODE_OPTIONS_ARGUMENT) ?? []).map((argument) =>
    argument.replace(/"((?:\\.|[^"\\])*)"/gs, (_, quoted: string) => quoted.replace(/\\(.)/gs, "$1")),
  );
}

function partitionArguments(nodeArguments: string[]): { resolutionFlags: string[]; otherArguments: string[] } {
  const resolutionFlags: string[] = [];
  const otherArguments: string[] = [];
  for (let index = 0; index < nodeArguments.length; index++) {
    const argument = nodeArguments[index]!;
    // Node accepts underscores in the name of a flag.
    const hyphenated = argument.replaceAll("_", "-");
    if (argument === "-C" || argument === "--conditions")
      resolutionFlags.push(CONDITIONS_PREFIX + (nodeArguments[++index] ?? ""));
    else if (argument.startsWith(CONDITIONS_PREFIX)) resolutionFlags.push(argument);
    else if (RESOLUTION_SWITCH.test(hyphenated)) resolutionFlags.push(hyphenated);
    else otherArguments.push(argument);
  }
  return { resolutionFlags, otherArguments };
}
