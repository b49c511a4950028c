/** The root of the paths to the task's own arguments. */
export const ARGUMENTS = "[[Arguments]]";

/** A value that was read from the state at `path`, or that was computed from one. */
export interface Read {
  path: string[];
  time: number;
  /** It is that very value, so its properties are at longer paths. */
  isAlias: boolean;
}

/** A branch that runs only while `locations` are empty. */
export interface Guard {
  locations: string[];
  /** It tests one entry of a collection, and not the whole value. */
  isKeyed: boolean;
  /** It tests whether a stored key differs from the current one, as a cache of one entry does. */
  isKeyComparison: boolean;
  keys: Read[];
  /** False if the function returns something else depending on the test, as when it reports a duplicate. */
  isValid: boolean;
}

/** A "mark" stores only that a key is present, and an "evict" removes a value. */
export interface Write {
  kind: "store" | "mark" | "evict";
  path: string[];
  time: number;
  sources: Read[];
  keys: Read[];
  guards: Guard[];
  /** The locations whose earlier values it replaces without reading them. */
  resets: string[];
  /** The array method that makes it, if any. */
  method?: string;
}

export function getLocation(path: string[]): string {
  const nameIndex = path.findLastIndex((name) => name !== "*" && name !== "#");
  return path.slice(Math.max(0, nameIndex)).join("");
}

/** The location of a function that only a captured collection holds. Any item of a collection may be that function. */
export const UNKNOWN_LOCATION = "?";

/** The root of the path to an environment variable is this prefix and its name. */
export const ENVIRONMENT_PREFIX = "process.env.";

/** The last name of the path that a test reads, which depends on whether there is a value and not on its contents. */
export const TRUTHINESS = "!";
