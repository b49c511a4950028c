import type { SerializedValue } from "@tsworker/protocol";
import type { FactoryVariable } from "../analysis/factory-variables.ts";
import type { StateAttachment } from "../module-state/state-format.ts";
import type { SourceEdit } from "../modules/instrument.ts";
import type { PackageFiles } from "../modules/package-files.ts";
import type { PackageVersion } from "../modules/package-versions.ts";
import type { Property, Slot } from "../values/format.ts";

/** How a module is asked for. A package may have a different file for each. */
export type ImportKind = "import" | "require";

/** Stands for the global object, the worker's own copy of this package, and the tasks that the client defines. */
export const GLOBALS = "tsworker:globals";
export const PUBLIC_API = "tsworker";
export const OWN_TASKS = "tsworker:tasks";

export interface ModuleRef {
  /** A path, a `node:` name, or one of the names above. */
  id: string;
  via: ImportKind;
  /** What a thread must fetch first: a local module, or the package that a file is in. */
  artifactKey?: string;
  /** The user's entry script, which must never run on a worker. */
  isEntry?: boolean;
  /** A package that a module evaluated by Vitest imports. */
  hasVitestInterop?: boolean;
}

/** The modules that some code names literally, by `${via} ${specifier}`. */
export type Imports = Record<string, ModuleRef>;

/** Code that imports: a module or a function. */
export interface Importer {
  path: string;
  imports: Imports;
}

/** A piece of code. It goes to the scheduler once, and a thread fetches it by key, with all that it `needs`. */
export type CodeArtifact = { needs: string[] } & (
  ModuleArtifact | PackageArtifact | SourceMapArtifact | ValueArtifact | StateArtifact
);

export interface ModuleArtifact extends Importer {
  kind: "module";
  format: "module" | "commonjs" | "json";
  source: string;
  edits: SourceEdit[];
  /** The specifiers of its `import` and `export from` statements. */
  staticImports: string[];
  /** The script had evaluated it, so module state includes what it wrote as it loaded. */
  isLoadedInScript: boolean;
  /** Exports that the module itself assigns to, and that an importer must therefore read afresh each time. */
  liveExports: string[];
}

/** A function's source is sent inside each value that holds it, so that it is freed along with that value. */
export interface FunctionCode extends Importer {
  /** `head + source` is an expression. `source` starts at `line` and `column`, from 0, of the loaded script. */
  head: string;
  source: string;
  line: number;
  column: number;
  strict: boolean;
  globals: string[];
}

/** An npm package. It is loaded from the worker's disk, where `contents` go if the script's files are not there. */
export interface PackageArtifact {
  kind: "package";
  root: string;
  /** Set when it is sent: the package itself, followed by all that it depends on. */
  versions?: PackageVersion[];
  contents?: PackageFiles;
}

export const packageKey = (root: string): string => `package:${root}`;

/** Whether it is one of the user's own modules, which a thread runs from the source that the script sent. */
export const isShipped = ({ artifactKey }: ModuleRef): boolean =>
  artifactKey !== undefined && !artifactKey.startsWith(packageKey(""));

export interface SourceMapArtifact {
  kind: "source-map";
  json: string;
}

/** A class, codec or setup function, serialized once for all the values and calls that refer to it. */
export interface ValueArtifact {
  kind: "value";
  serializedValue: SerializedValue;
  /** For a setup: the module state that it starts from. */
  state?: StateAttachment | undefined;
}

/** A manifest or a segment of module state that many calls use. */
export interface StateArtifact {
  kind: "state";
  bytes: Uint8Array;
}

export const sourceMapKey = (path: string): string => `source-map:${path}`;

/** Stands in a class's source for its parent, which is sent as a value. One letter, so that it always fits. */
export const PARENT_CLASS = "ᐃ";

/** Replaces `this` in an arrow function, as a captured variable. It has the same length, so no position moves. */
export const LEXICAL_THIS = "ᐁths";

/** The name of a captured variable in a message. */
export function getDisplayName(name: string): string {
  return name === LEXICAL_THIS ? "this" : name;
}

/** Stands in a function's source for `import.meta`, and is as long, so that no position moves. */
export const IMPORT_META = "import_meta";

/** What stands for `import.meta` in an ES module that was compiled to CommonJS. */
export const COMMONJS_IMPORT_META = "__import_meta";

/** Begins the script that a function is rebuilt in, which bears the name of the user's file. */
export const REBUILT_MARK = "/* tsworker */";

/** What a value's code rows hold: how to get something that is not data. */
export type CodeDescriptor =
  | ModuleReference
  | Closure
  | Bound
  | Promisified
  | Constant
  | ClassByValue
  | Nested
  | Require
  | Identity
  | Alias
  | ThreadLocalDescriptor;

/** Found in a module. With `variable`, it is that top-level variable, and `path` does not matter. */
export interface ModuleReference {
  kind: "imported";
  module: ModuleRef;
  path: string[];
  variable?: string;
  /** The stand-in for a CommonJS module that compilers make for `import`, and what its `default` is. */
  interop?: "default-is-module" | "default-is-export";
}

export interface Closure {
  kind: "closure";
  /** An encoded `FunctionCode`. A thread decodes and compiles it only if the hash is new to it. */
  code: { hash: string; bytes: Uint8Array; needs: string[] };
  name: string;
  variables: Variable[];
  properties: Property[];
  asClass?: {
    origin: string;
    parent: Slot;
    prototypeProperties: Property[];
    privateFields?: [name: string, value: Slot][];
  };
}

/** A factory's variable in a closure that is an argument. A task may write to it if its arguments have all references. */
export interface ArgumentState extends FactoryVariable {
  declarationKey: string;
}

export type Variable = { name: string; argumentState?: ArgumentState } &
  /** Functions whose copies have one `key` saw one variable, which some function assigns to. */
  (
    | {
        kind: "copy";
        value: Slot;
        key: string | undefined;
        assigned: boolean;
        usedInClassDefinition: boolean;
        /** It is the `this` of an arrow function that was reached as a field of that same object. */
        isOwner?: boolean;
      }
    /** One that is `isThreadLocal` is kept for all of a script's tasks in the thread. */
    | { kind: "cache"; key: string; isThreadLocal: boolean; initial: null | undefined }
    /** For a checkpoint key, `expected` has the primitives that the script sees at or under the import. */
    | { kind: "import"; from: ModuleReference; live: boolean; expected: [path: string[], value: Slot][] }
  );

export interface Bound {
  kind: "bound";
  target: Slot;
  self: Slot;
  args: Slot[];
}

export interface Promisified {
  kind: "promisified";
  target: Slot;
}

/** An instance that its class holds as a static field, as in `Colour.RED`. If the class's own differs, `serializedValue` stands in. */
export interface Constant {
  kind: "constant";
  owner: Slot;
  key: string;
  serializedValue: SerializedValue;
}

/** A class or codec. Back in the thread that `origin` names, it is the original again. */
export interface ClassByValue {
  kind: "class";
  artifactKey: string;
  origin: string;
}

/** A value that was serialized apart: an early copy or, with `codec`, what a codec made of an instance. */
export interface Nested {
  kind: "nested";
  serializedValue: SerializedValue;
  codec?: ClassByValue;
}

export interface Require {
  kind: "require";
  /** The function that uses it. */
  code: Closure["code"];
}

/** An object that a module holds. The receiver uses its own counterpart where it has one, and otherwise `copy`. */
export interface Identity {
  kind: "identity";
  id: number;
  /** Missing for a function, and for a value that cannot be serialized. `module` then holds it. */
  copy?: Slot;
  module?: ModuleRef;
  /** The task's module state has it exactly as it is in `copy`, so the two need not be compared. */
  isCurrent?: boolean;
}

/** An argument that the task's function also captures, or that is part of the arguments that its tasks share. */
export interface Alias {
  kind: "alias";
  part: CallPart;
  row: number;
}

export type CallPart = "fn" | "args";

export interface ThreadLocalDescriptor {
  kind: "thread-local";
  id: string;
  create: Slot;
}
