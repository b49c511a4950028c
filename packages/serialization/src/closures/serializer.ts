import { basename } from "node:path";
import { types } from "node:util";
import { isProcessEnvironment, TsworkerError, type SerializedValue } from "@tsworker/protocol";
import type { FunctionAnalysis } from "../analysis/analyze-function.ts";
import { inspectClosure } from "../analysis/inspect-closure.ts";
import type { ClosureInspection } from "../analysis/inspect-closure.ts";
import { inspectFunction, type FunctionInternals } from "../analysis/inspector.ts";
import { getFunctionToken, ReachedCode } from "../module-state/reached-code.ts";
import { classifyScript } from "../modules/classify.ts";
import type { CodeRegistry } from "../modules/code-registry.ts";
import { getImportedValue } from "../modules/imports.ts";
import { getPackageRoot } from "../modules/installed-packages.ts";
import type { ConstantTag, InputUse } from "../values/format.ts";
import { GraphWriter, serialize, type WriterHooks } from "../values/graph-writer.ts";
import type { RootName } from "../values/path.ts";
import { RECREATE_REMEDY, SerializationError } from "../values/serialization-error.ts";
import { ArgumentClosures } from "./argument-closures.ts";
import { getClassId, importedValues, referenceCache } from "./class-tracker.ts";
import { ClosureCellIds } from "./closure-cell-ids.ts";
import { CodecEntry } from "./codecs.ts";
import { describeClosure, DescriptorWrapper, inspectionCache } from "./describe-closure.ts";
import {
  isShipped,
  type CallPart,
  type ClassByValue,
  type CodeDescriptor,
  type ModuleReference,
} from "./descriptors.ts";
import { findBuiltIn, findInConsole, findInOwnModule, findPromisifiedTarget } from "./find-export.ts";
import { findModuleFunction } from "./link-variables.ts";
import { describeHiddenState, getPrivateFields } from "./private-state.ts";
import { constantNames, getConstantDigest } from "./script-constants.ts";
import { getThreadLocal } from "./thread-local.ts";

/** An object with this key stays where it was made. Its value says what to write instead. */
export const NOT_SERIALIZABLE_REASON = Symbol.for("tsworker.staysHere");

/** An object with this key is a future. */
export const IS_FUTURE = Symbol.for("tsworker.future");

/** A class as an artifact of its own, with the objects and variables that it captures. */
export type ClassCache = Map<
  object,
  { classByValue: ClassByValue; state: Set<unknown>; reached: ReachedCode } | undefined
>;

/** Composing a library's functions takes a few dozen. Past this, the whole library is being copied, for minutes. */
const MAX_PACKAGE_SITES = 200;

export interface SerializerOptions {
  useFuture?: ((future: object, direct: boolean) => InputUse) | undefined;
  /** Shared by the items of one `map`, so that each class and the module state are read once for all of them. */
  classCache?: ClassCache | undefined;
  /** False inside module state, where objects are nodes already. */
  identifiesObjects?: boolean;
  /** The value is sent along with module state that is captured at the same moment. */
  hasCurrentIdentities?: boolean;
  /** The rows of the objects in the call that the value is an argument of. */
  aliases?: CallRows | undefined;
  isSetup?: boolean;
  isForCheckpoint?: boolean;
}

export type CallRows = [part: CallPart, rows: ReadonlyMap<object, number>][];

/** Serializes the values of one submit, `map` or result, and records which code they need. */
export class Serializer implements WriterHooks {
  readonly artifactKeys = new Set<string>();
  /** How much of its surroundings the code serialized so far depends on: none, its file, or values that may change. */
  dependsOn: "nothing" | "file" | "values" = "nothing";
  /** Equal bytes may stand for different caches inside functions, so a call that has any is not reused. */
  hasNestedCaches = false;
  /** An error that lacks its private members is of more use than one that a `catch` cannot recognise. */
  takesAnyErrorClass = false;
  allocate: WriterHooks["allocate"] = undefined;
  private readonly registry: CodeRegistry;
  private options: SerializerOptions;
  private lazyReached: ReachedCode | undefined;
  /** An entry is undefined while its class is to be written out in place. */
  private classByValue: ClassCache;
  /** The traversal that met the first code or instance. */
  private writer: GraphWriter | undefined;
  private cellIds: ClosureCellIds | undefined;
  private state: Set<unknown> | undefined;
  /** The arguments of one task, while those are being serialized. */
  private ownArguments: unknown[] | undefined;
  private argumentClosures: ArgumentClosures | undefined;
  private isSerializingConstant = false;
  private isInClass = false;
  /** The functions of npm packages that have been serialized by source. */
  private packageSites: Set<FunctionAnalysis> | undefined;

  constructor(registry: CodeRegistry, options: SerializerOptions = {}) {
    this.registry = registry;
    this.options = options;
    this.classByValue = options.classCache ?? new Map<never, never>();
    if (!options.classCache && options.identifiesObjects !== false) registry.state.startEpoch();
  }

  get reached(): ReachedCode {
    return (this.lazyReached ??= new ReachedCode());
  }

  get hasReachedCode(): boolean {
    return this.lazyReached?.isEmpty === false;
  }

  /** As `serialize`, along with the row of each object. */
  serializeWithRows(value: object, name: RootName): { serialized: Uint8Array; rows: ReadonlyMap<object, number> } {
    const writer = new GraphWriter(name, this);
    return { serialized: writer.write(value), rows: writer.indexes };
  }

  /** Calls `write` while objects that are in `aliases` are serialized as references to those rows. */
  withAliases<Result>(aliases: CallRows, write: () => Result): Result {
    const { options } = this;
    this.options = { ...options, aliases };
    const result = write();
    this.options = options;
    return result;
  }

  serialize(value: unknown, name: RootName): SerializedValue {
    return serialize(value, name, this);
  }

  /** As `serialize`, for arguments that only one task gets, and that it may therefore mutate. */
  serializeArguments(args: unknown[], name: RootName): SerializedValue {
    this.ownArguments = args;
    return this.serialize(args, name);
  }

  /** As `serializeWithRows`, but a class that captures the same state as the function, or as another class, shares it with them. */
  serializeFunction(fn: object, name: RootName): ReturnType<Serializer["serializeWithRows"]> {
    const serializedValue = this.serializeWithRows(fn, name);
    const holders = [this.state, ...Array.from(this.classByValue.values(), (entry) => entry?.state)];
    const sharesState = (state: Set<unknown>): boolean =>
      [...state].some(
        (part) => this.writer?.hasValue(part) || holders.some((other) => other !== state && other?.has(part)),
      );
    const sharingClasses = [...this.classByValue].filter(([, entry]) => entry && sharesState(entry.state));
    if (sharingClasses.length === 0) return serializedValue;
    this.classByValue = new Map(sharingClasses.map(([target]) => [target, undefined]));
    this.cellIds = undefined;
    return this.serializeWithRows(fn, name);
  }

  /** Serializes a class or codec as an artifact of its own, which each thread rebuilds only once. */
  serializeClassOnce(value: object, name: string): ClassByValue {
    let classByValue =
      this.classByValue.get(value)?.classByValue ?? (referenceCache.get(value) as ClassByValue | undefined);
    if (!classByValue) {
      this.classByValue.set(value, undefined);
      const inner = new Serializer(this.registry, {
        classCache: this.classByValue,
        identifiesObjects: this.options.identifiesObjects,
        isForCheckpoint: true,
      });
      inner.isInClass = true;
      inner.packageSites = this.packageSites ??= new Set();
      const serializedValue = inner.serialize(value instanceof CodecEntry ? [value.target, value.codec] : value, name);
      classByValue = {
        kind: "class",
        artifactKey: this.registry.addValue(serializedValue, inner.artifactKeys),
        origin: getClassId(value),
      };
      this.classByValue.set(value, { classByValue, state: inner.state ?? new Set(), reached: inner.reached });
    }
    this.addReachedBy(value);
    this.artifactKeys.add(classByValue.artifactKey);
    return classByValue;
  }

  input(value: object, direct: boolean): InputUse | undefined {
    const { useFuture } = this.options;
    return useFuture && !types.isProxy(value) && IS_FUTURE in value ? useFuture(value, direct) : undefined;
  }

  identify(value: object, writer: GraphWriter): CodeDescriptor | undefined {
    const { aliases, identifiesObjects, hasCurrentIdentities } = this.options;
    // A class or an imported function is the same in both parts anyway.
    if (
      aliases &&
      !(
        typeof value === "function" &&
        (referenceCache.has(value) || (Object.hasOwn(value, "prototype") && isClassLike(value)))
      )
    )
      for (const [part, rows] of aliases) if (rows.has(value)) return { kind: "alias", part, row: rows.get(value)! };
    if (typeof value === "function") return undefined;
    const { state } = this.registry;
    const module = state.findModule(value);
    if (module) return this.addReference({ kind: "imported", module, path: [] });
    const id = identifiesObjects === false ? undefined : state.getObjectId(value);
    if (id === undefined) return undefined;
    // A class has no rows in common with the rest of its call, so only the module's own object can be in both.
    if (this.isInClass) this.reached.objects.set(id, value);
    return (
      this.describeHeldValue(value) ?? { kind: "identity", id, copy: writer.addCopy(), isCurrent: hasCurrentIdentities }
    );
  }

  getConstantTag(value: object): ConstantTag | undefined {
    const name = constantNames.get(value);
    if (name === undefined || this.options.identifiesObjects === false) return undefined;
    // Functions and arguments always arrive as copies, so a submit computes no digest.
    if (this.options.useFuture || this.options.classCache) return [name];
    const digest = getConstantDigest(value, this.registry);
    return digest === undefined ? undefined : [name, digest];
  }

  code(value: object, writer: GraphWriter): CodeDescriptor | undefined {
    this.writer ??= writer;
    const description = this.describe(value, writer);
    if (description) for (const artifactKey of listArtifactKeys(description)) this.artifactKeys.add(artifactKey);
    return description;
  }

  checkClass(userClass: object, writer: GraphWriter): void {
    if (this.takesAnyErrorClass && Reflect.get(userClass, "prototype") instanceof Error) return;
    const reason = describeHiddenState(userClass);
    if (reason !== undefined) writer.reject(reason);
  }

  getPrivateFields(instance: object): [string, unknown][] | undefined {
    return getPrivateFields(instance, this.takesAnyErrorClass && instance instanceof Error);
  }

  hasCodec(value: object): boolean {
    return this.registry.codecs.findByPredicate(value) !== undefined;
  }

  private describe(value: object, writer: GraphWriter): CodeDescriptor | undefined {
    if (typeof value === "function") return this.describeFunction(value, writer);
    if (value instanceof DescriptorWrapper) return value.description;
    if (IS_FUTURE in value)
      writer.reject("it is a future, which only a task's function or arguments may hold. Await it first");
    if (NOT_SERIALIZABLE_REASON in value) writer.reject(String(value[NOT_SERIALIZABLE_REASON]));
    if (types.isModuleNamespaceObject(value)) {
      return (
        importedValues.get(value) ?? writer.reject("it is a module that workers cannot load. Import it inside the task")
      );
    }
    if (isProcessEnvironment(value))
      return { kind: "nested", serializedValue: this.serialize({ ...process.env }, writer.path()) };
    const entry = this.registry.codecs.findForInstance(value);
    if (!entry) return this.describeConstant(value, writer);
    const codec = this.serializeClassOnce(entry, `the codec for ${writer.path()}`);
    return {
      kind: "nested",
      codec,
      serializedValue: this.serialize(entry.codec.encode(value), `encode(${writer.path()})`),
    };
  }

  private describeConstant(value: object, writer: GraphWriter): CodeDescriptor | undefined {
    const owner: unknown = (Object.getPrototypeOf(value) as object | null)?.constructor;
    // A class that is written out in place has its constants in this same value.
    if (
      typeof owner !== "function" ||
      this.isSerializingConstant ||
      (this.classByValue.has(owner) && !this.classByValue.get(owner))
    )
      return undefined;
    const key = Object.keys(owner).find((name) => Object.getOwnPropertyDescriptor(owner, name)!.value === value);
    if (key === undefined) return undefined;
    this.isSerializingConstant = true;
    const serializedValue = this.serialize(value, writer.path());
    this.isSerializingConstant = false;
    return { kind: "constant", owner: writer.slot(owner, "constructor"), key, serializedValue };
  }

  private describeFunction(fn: object, writer: GraphWriter): CodeDescriptor {
    this.reached.entries.add(getFunctionToken(fn));
    const known = referenceCache.get(fn) ?? this.classByValue.get(fn)?.classByValue;
    if (known?.kind === "class") {
      this.addReachedBy(fn);
      return this.depend("values", known);
    }
    // The script may have assigned another function to a CommonJS export since.
    if (known && (!isShipped(known.module) || getImportedValue(this.registry, known) === fn))
      return this.addReference(known);
    const cached = inspectionCache.get(fn);
    if (cached) return this.describeHeldValue(fn) ?? this.describeBySource(fn, cached, writer);
    const threadLocal = getThreadLocal(fn);
    if (threadLocal)
      return (
        this.describeHeldValue(fn) ??
        this.depend("values", {
          kind: "thread-local",
          id: threadLocal.id,
          create: writer.slot(threadLocal.create, "create"),
        })
      );
    const internals = inspectFunction(fn);
    const inspection = inspectClosure(fn, internals);
    const reference = inspection && this.findReference(fn, inspection, internals);
    if (reference) referenceCache.set(fn, reference);
    const held = reference ? this.addReference(reference) : this.describeHeldValue(fn);
    if (held) return held;
    if (internals.bound) {
      const { target, self, args } = internals.bound;
      return this.depend(
        "values",
        findInConsole(fn) ?? {
          kind: "bound",
          target: writer.slot(target, "target"),
          self: writer.slot(self, { variable: "this" }),
          args: args.map((arg, index) => writer.slot(arg, { variable: `(bound argument ${index})` })),
        },
      );
    }

    const target = findPromisifiedTarget(fn, internals);
    if (target) return this.depend("values", { kind: "promisified", target: writer.slot(target, "original") });

    if (inspection) return this.describeBySource(fn, inspection, writer);
    const builtIn = findBuiltIn(this.registry, fn);
    if (!builtIn) throw new SerializationError(`it is a native function that no module exports. ${RECREATE_REMEDY}`);
    referenceCache.set(fn, builtIn);
    return this.addReference(builtIn);
  }

  private findReference(
    fn: object,
    inspection: ClosureInspection,
    internals: FunctionInternals,
  ): ModuleReference | undefined {
    const { analysis, isClass } = inspection;
    const kind = classifyScript(analysis.script);
    if (kind === "project") return findModuleFunction(fn, inspection, this.registry);
    return kind === "package" ? findInOwnModule(this.registry, fn, analysis, internals, isClass) : undefined;
  }

  private addReference(from: ModuleReference): CodeDescriptor {
    if (from.module.artifactKey !== undefined) this.artifactKeys.add(from.module.artifactKey);
    if (isShipped(from.module)) this.reached.links.push({ from });
    return this.depend("file", from);
  }

  /** Describes a value that module state brings along, so that it needs no copy. */
  private describeHeldValue(value: object): CodeDescriptor | undefined {
    const { state } = this.registry;
    const module = this.options.identifiesObjects === false ? undefined : state.findHolderModule(value);
    if (!module) return undefined;
    const id = state.getObjectId(value)!;
    this.reached.objects.set(id, value);
    if (module.artifactKey !== undefined) this.artifactKeys.add(module.artifactKey);
    return this.depend("file", { kind: "identity", id, module });
  }

  private addReachedBy(userClass: object): void {
    const reached = this.classByValue.get(userClass)?.reached;
    if (reached) this.reached.addAll(reached);
  }

  private describeBySource(fn: object, inspection: ClosureInspection, writer: GraphWriter): CodeDescriptor {
    const { analysis, isClass } = inspection;
    const root = classifyScript(analysis.script) === "package" && getPackageRoot(analysis.script.path);
    if (root && (this.packageSites ??= new Set()).add(analysis).size > MAX_PACKAGE_SITES)
      throw new SerializationError(
        `it would bring more than ${MAX_PACKAGE_SITES} functions that ${basename(root)} made as it ran. ${RECREATE_REMEDY}`,
      );
    // A class that is being serialized is written out in place, which ends a cycle between classes.
    if (isClass && !this.classByValue.has(fn)) return this.depend("values", this.serializeClassOnce(fn, writer.path()));
    const closure = describeClosure(fn, inspection, {
      registry: this.registry,
      writer,
      reached: this.reached,
      cellIds: (this.cellIds ??= new ClosureCellIds()),
      argumentClosures: this.ownArguments && (this.argumentClosures ??= new ArgumentClosures(this.ownArguments)),
      isSetup: this.options.isSetup === true,
      isForCheckpoint: this.options.isForCheckpoint === true,
      recordState: (part) => (this.state ??= new Set()).add(part),
    });
    this.hasNestedCaches ||= closure.variables.some((variable) => variable.kind === "cache" && !variable.isThreadLocal);
    // A name that resolves to nothing now may be declared later, as in the REPL.
    const captures = analysis.freeVariables.length > 0 || closure.properties.length > 0;
    return this.depend(captures ? "values" : analysis.isSelfContained ? "nothing" : "file", closure);
  }

  private depend(on: Serializer["dependsOn"], description: CodeDescriptor): CodeDescriptor {
    if (on !== "nothing" && this.dependsOn !== "values") this.dependsOn = on;
    return description;
  }
}

export function requireFunction(value: unknown, name: string): asserts value is (...args: never[]) => unknown {
  if (typeof value === "function") return;
  throw new TsworkerError(
    "INVALID_OPTION",
    `${name} must be a function, and this is ${value === null ? "null" : `of type ${typeof value}`}.`,
  );
}

function isClassLike(fn: object): boolean {
  return /^class\b|\bthis\b/.test(Function.prototype.toString.call(fn));
}

export function listArtifactKeys(description: CodeDescriptor): string[] {
  switch (description.kind) {
    case "imported":
      return description.module.artifactKey ? [description.module.artifactKey] : [];
    case "closure":
      return [
        ...description.code.needs,
        ...description.variables.flatMap((variable) =>
          variable.kind === "import" ? listArtifactKeys(variable.from) : [],
        ),
      ];
    case "class":
      return [description.artifactKey];
    // The function that uses it brings the modules.
    case "require":
    case "identity":
    case "alias":
    case "thread-local":
    case "bound":
    case "promisified":
    case "constant":
    case "nested":
      return [];
  }
}
