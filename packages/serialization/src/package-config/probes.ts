import { types } from "node:util";
import { inspectFunction, readVariable } from "../analysis/inspector.ts";
import { readPrivateFields } from "../analysis/private-fields.ts";
import type { ModuleRef } from "../closures/descriptors.ts";

/** A property name, or a variable in the scopes of the function that the previous steps lead to. */
export type AccessStep = string | { variable: string };

/** A location in a package's state that a statement of the project can write. */
export interface Probe {
  /** Equal in every run, since it contains no absolute path. */
  id: string;
  module: ModuleRef;
  steps: AccessStep[];
  /** `members` compares only the functions of an object and of its `prototype`, which is what a plugin adds. */
  mode: "value" | "members";
  /** A loader compiled the script's copy of the package, so its function sources differ from the worker's. */
  isTranspiled: boolean;
  statements: StatementInfo[];
}

export interface StatementInfo {
  packageName: string;
  text: string;
  file: string;
  /** True if it runs depending on a parameter or local variable, so that one call may run it and the next not. */
  isConditional: boolean;
  /** False at the top level of a module, which a task cannot run twice. */
  isInFunction: boolean;
}

/** What one probe finds: a token for each property path under its location. */
export type Snapshot = Record<string, string>;

/** The configuration that a task expects of the packages that it can reach. */
export interface PackageConfig {
  /** Modules to evaluate before the comparison: side-effect imports, and project modules that configure a package. */
  imports: ModuleRef[];
  expectations: {
    probe: Probe;
    snapshot: Snapshot;
    /** The script has changed it between two submits, so a value that equals the default is deliberate too. */
    hasChanged: boolean;
  }[];
}

/** Begins the key of each code artifact that holds a `PackageConfig`. */
export const PACKAGE_CONFIG_PREFIX = "value:package-config:";

/** A bound function has no scopes. These names stand for its target function and its `this`. */
export const BOUND_TARGET = "(bound function)";
export const BOUND_RECEIVER = "this";

/** Follows access steps. It inspects each function once, so an instance is valid only until user code runs again. */
export class StepReader {
  private readonly scopes = new Map<object, Record<string, unknown>[]>();

  readSteps(root: unknown, steps: AccessStep[]): unknown {
    return steps.reduce((value, step) => this.readStep(value, step), root);
  }

  readStep(owner: unknown, step: AccessStep): unknown {
    if (!isObject(owner)) return undefined;
    if (typeof step !== "string") {
      const scope = this.findScope(owner, step.variable);
      return scope && readVariable(scope, step.variable)?.value;
    }
    if (step.startsWith("#") && !(step in owner)) return readPrivateFields(owner).find(([name]) => name === step)?.[1];
    try {
      return Reflect.get(owner, step);
    } catch {
      // A getter may require a setting that is absent, and an export may be uninitialized.
      return undefined;
    }
  }

  /** Undefined for a global variable. */
  findScope(fn: object, variable: string): Record<string, unknown> | undefined {
    if (typeof fn !== "function" || types.isProxy(fn)) return undefined;
    return this.scopes.getOrInsertComputed(fn, listScopes).find((scope) => variable in scope);
  }
}

function listScopes(fn: object): Record<string, unknown>[] {
  const { scopes, bound } = inspectFunction(fn);
  return bound ? [{ [BOUND_TARGET]: bound.target, [BOUND_RECEIVER]: bound.self }] : scopes.slice(0, -1);
}

export function isObject(value: unknown): value is object {
  return Object(value) === value;
}
