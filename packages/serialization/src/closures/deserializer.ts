import { isDeepStrictEqual, promisify } from "node:util";
import { sizeOf, TsworkerError, type SerializedValue } from "@tsworker/protocol";
import { readPrivateFields } from "../analysis/private-fields.ts";
import type { ModuleState } from "../module-state/module-state.ts";
import type { CodeRegistry, FetchCode } from "../modules/code-registry.ts";
import { createModuleRequire, getImportedValue } from "../modules/imports.ts";
import type { Graph, InputUse } from "../values/format.ts";
import { GraphReader, type Created, type ReaderHooks } from "../values/graph-reader.ts";
import { copiedObjectIds, getClassById, referenceCache } from "./class-tracker.ts";
import type { Codec, CodecEntry } from "./codecs.ts";
import {
  isShipped,
  type CallPart,
  type ClassByValue,
  type Closure,
  type CodeDescriptor,
  type Identity,
  type ModuleReference,
  type Variable,
} from "./descriptors.ts";
import { rebuildClosure, type Capture, type RebuildContext, type EmptyVariable } from "./rebuild-closure.ts";
import { constantNames, findScriptConstant, getConstantDigest } from "./script-constants.ts";
import { rebuildThreadLocal } from "./thread-local.ts";

/** A deserialized value, with what it takes to notice that a task has changed it. */
export interface DeserializedValue {
  value: unknown;
  captures: Capture[];
  emptyVariables: EmptyVariable[];
  /** The objects of modules that it holds in place of copies. */
  moduleObjects: object[];
  /** The objects that it takes from other parts of its call. */
  aliases: [owner: DeserializedValue, value: object][];
  /** Its copies of the script's constants, by name. */
  constants: Map<string, object> | undefined;
  /** Whether the module objects in it are still those of the module state. Undefined if it has none. */
  isCurrent: (() => boolean) | undefined;
  getRow(index: number): unknown;
  /** The objects made for it. Whatever else it holds belongs to a module, or to one of `uses`. */
  ownedObjects: object[];
  /** Classes and large inputs that other values hold too, once for each place that holds them. */
  uses: DeserializedValue[];
  bytes: number;
  /** Set if several tasks get this copy: as one argument, or as a list of them. */
  shared?: "value" | "list";
  /** A task has changed it, so the next one needs a fresh copy. */
  isDirty: boolean;
}

export interface CodeSource {
  registry: CodeRegistry;
  fetchCode: FetchCode;
  /** Called for each piece of code in a value, before it loads. */
  onCode?(description: CodeDescriptor): void;
}

export function isClean(deserialized: DeserializedValue): boolean {
  if (deserialized.isDirty || deserialized.isCurrent?.() === false) return false;
  for (const [owner] of deserialized.aliases) if (!isClean(owner)) return false;
  for (const part of deserialized.uses) if (!isClean(part)) return false;
  return true;
}

/** Deserializes a value that holds no futures. Returns a promise only if code has to be loaded first. */
export function deserialize(serializedValue: SerializedValue, source: CodeSource): unknown {
  if (!(serializedValue instanceof Uint8Array)) return serializedValue;
  const deserializer = new Deserializer(serializedValue, source);
  return after(deserializer.load(), () => deserializer.rebuild().value);
}

/** Rebuilds one serialized value. Await `load()` if it returns a promise, then call `rebuild()`. */
export class Deserializer implements ReaderHooks, RebuildContext {
  readonly registry: CodeRegistry;
  readonly captures: Capture[] = [];
  readonly cells = new Map<string, { value: unknown }>();
  readonly uses: DeserializedValue[] = [];
  readonly ownedObjects: object[] = [];
  readonly emptyVariables: EmptyVariable[] = [];
  /** The other parts of the call, for a value that is one of its arguments. */
  callParts: Partial<Record<CallPart, DeserializedValue>> | undefined;
  /** For the value of a future: the arguments that it is one of. */
  consumer: Deserializer | undefined;
  private constants: DeserializedValue["constants"];
  /** By declaration key, the references to each factory variable that the closures in the value contain. */
  private referenceOffsets: Map<string, Set<number>> | undefined;
  private readonly moduleObjects: object[] = [];
  private readonly aliases: DeserializedValue["aliases"] = [];
  /** Each repeats a lookup in module state, and says whether its result is the same. */
  private readonly stateChecks: (() => boolean)[] = [];
  private readonly serialized: SerializedValue;
  /** The ids of module objects whose contents may have differed when they were copied. */
  private uncertainIds: Set<number> | undefined;
  /** Set while the value is read only to compare those copies, which it receives by id. */
  private probedCopies: Map<number, unknown> | undefined;
  /** It is one of several values in another, each of which must have copies of its own. */
  isNested = false;
  /** Other parts of its call may refer to its rows. */
  retainsRows = false;
  private bytes: number;
  private readonly source: CodeSource;
  private readonly reader: GraphReader;
  private readonly resolveInput: ((use: InputUse, user: Deserializer) => unknown) | undefined;
  private copies: Map<string, { holders: number; assigned: boolean }> | undefined;
  private inner: Map<CodeDescriptor, Deserializer> | undefined;

  constructor(serializedValue: SerializedValue, source: CodeSource, resolveInput?: Deserializer["resolveInput"]) {
    this.registry = source.registry;
    this.source = source;
    this.resolveInput = resolveInput;
    this.bytes = sizeOf(serializedValue);
    this.serialized = serializedValue;
    this.reader = new GraphReader(serializedValue, this);
  }

  /** Adds a codec to the registry, so that instances can be serialized here too. */
  static installCodec(codec: ClassByValue, source: CodeSource): Promise<unknown> | undefined {
    const deserializer = new Deserializer(undefined, source);
    return after(deserializer.loadClassByValue(codec), () => void deserializer.getClassByValue(codec));
  }

  load(): Promise<unknown> | undefined {
    return this.reader.prepare();
  }

  rebuild(): DeserializedValue {
    if (this.uncertainIds) this.compareCopies(this.uncertainIds);
    const { reader, captures, emptyVariables, moduleObjects, aliases, uses } = this;
    const copiedTags = reader.constantTags && this.replaceConstants(reader.constantTags);
    const value = reader.read();
    if (copiedTags && !this.registry.isClientProcess) this.nameCopies(copiedTags);
    const ownedObjects =
      this.ownedObjects.length > 0 ? this.ownedObjects.concat(this.reader.ownedObjects) : this.reader.ownedObjects;
    const isCurrent = this.stateChecks.length > 0 ? createStateCheck(this.registry.state, this.stateChecks) : undefined;
    const getRow = this.retainsRows ? reader.getRowReader() : getNoRow;
    return {
      value,
      captures,
      emptyVariables,
      moduleObjects,
      aliases,
      constants: this.constants,
      isCurrent,
      getRow,
      ownedObjects,
      uses,
      bytes: this.bytes,
      isDirty: false,
    };
  }

  getImport(from: ModuleReference): unknown {
    const { registry } = this;
    const value = getImportedValue(registry, from);
    if (isShipped(from.module) && !from.interop) this.stateChecks.push(createImportCheck(registry, from, value));
    return value;
  }

  /** Takes in a value that was deserialized for this one alone. */
  absorb(absorbed: DeserializedValue): unknown {
    const { value, captures, emptyVariables, moduleObjects, aliases, constants, isCurrent, ownedObjects, uses, bytes } =
      absorbed;
    for (const alias of aliases) this.aliases.push(alias);
    if (constants) for (const [name, copy] of constants) (this.constants ??= new Map()).getOrInsert(name, copy);
    this.emptyVariables.push(...emptyVariables);
    for (const object of moduleObjects) this.moduleObjects.push(object);
    if (isCurrent) this.stateChecks.push(isCurrent);
    this.bytes += bytes;
    for (const capture of captures) this.captures.push(capture);
    for (const object of ownedObjects) this.ownedObjects.push(object);
    for (const part of uses) this.uses.push(part);
    return value;
  }

  isSharedMutable(key: string): boolean {
    const copies = this.copies?.get(key);
    return copies !== undefined && copies.holders > 1 && copies.assigned;
  }

  isArgumentState({ argumentState }: Variable): boolean {
    if (!argumentState) return false;
    return this.referenceOffsets?.get(argumentState.declarationKey)?.size === argumentState.referenceCount;
  }

  /** Whether another part of the call has a copy of one of the constants in `input`. */
  sharesConstantWith({ constants }: DeserializedValue): boolean {
    return constants?.keys().some((name) => this.findConstantOwner(name) !== undefined) === true;
  }

  input(use: InputUse): unknown {
    return this.resolveInput?.(use, this);
  }

  prepare(description: CodeDescriptor): Promise<unknown> | undefined {
    this.source.onCode?.(description);
    switch (description.kind) {
      case "imported":
        return this.loadImport(description);
      case "closure":
        this.countCopies(description);
        return all([
          ...description.code.needs.map((artifactKey) => this.fetch(artifactKey)),
          ...description.variables.map((variable) =>
            variable.kind === "import" ? this.loadImport(variable.from) : undefined,
          ),
        ]);
      case "class":
        return this.loadClassByValue(description);
      case "nested":
        return all([
          description.codec && this.loadClassByValue(description.codec),
          this.open(description, description.serializedValue, this.resolveInput).load(),
        ]);
      case "constant":
        return this.open(description, description.serializedValue).load();
      case "identity":
        if (description.copy !== undefined && !description.isCurrent)
          (this.uncertainIds ??= new Set()).add(description.id);
        return description.module && !this.registry.isClientProcess
          ? this.loadImport({ module: description.module })
          : undefined;
      case "alias":
      case "thread-local":
      case "require":
      case "bound":
      case "promisified":
        return undefined;
    }
  }

  create(description: CodeDescriptor, reader: GraphReader): Created {
    switch (description.kind) {
      case "imported":
        return { value: this.getImport(description) };
      case "identity":
        return { value: this.resolveIdentity(description, reader) };
      case "alias": {
        const owner = this.callParts?.[description.part];
        const value = owner?.getRow(description.row) as object;
        if (owner) this.aliases.push([owner, value]);
        return { value };
      }
      case "thread-local":
        return {
          value: rebuildThreadLocal(this.registry, description.id, reader.value(description.create) as () => unknown),
        };
      case "closure":
        return rebuildClosure(description, reader, this);
      case "require":
        return { value: createModuleRequire(this.registry, this.registry.getFunctionCode(description.code)) };
      case "class":
        return { value: this.getClassByValue(description) };
      case "promisified":
        return { value: promisify(reader.value(description.target) as () => void) };
      case "constant": {
        const copy = this.inner!.get(description)!.rebuild();
        const own: unknown = Reflect.get(reader.filledValue(description.owner) as object, description.key);
        return { value: isDeepStrictEqual(own, copy.value) ? own : this.absorb(copy) };
      }
      case "nested": {
        const data = this.absorb(this.inner!.get(description)!.rebuild());
        if (!description.codec) return { value: data };
        const value = (this.getClassByValue(description.codec) as CodecEntry).codec.decode(data);
        this.ownedObjects.push(value as object);
        return { value };
      }
      case "bound": {
        const [target, self, ...args] = [description.target, description.self, ...description.args].map((slot) =>
          reader.value(slot),
        );
        const name = `what ${(target as () => void).name || "a function"} is bound to`;
        for (const bound of [self, ...args]) this.captures.push({ name, read: () => bound });
        return { value: (target as (...args: unknown[]) => unknown).bind(self, ...args) };
      }
    }
  }

  /** Gives each tagged row the equal object that the receiver has already. Returns the other tags. */
  private replaceConstants(tags: NonNullable<Graph[4]>): NonNullable<Graph[4]> {
    if (!this.consumer && !this.registry.isClientProcess) return tags;
    return tags.filter(([row, name, digest]) => {
      const own = digest === undefined ? undefined : this.findConstant(name, digest);
      if (own) this.reader.replaceRow(row, own);
      return !own;
    });
  }

  private findConstant(name: string, digest: string): object | undefined {
    if (!this.consumer) return findScriptConstant(name, digest, this.registry);
    const owner = this.consumer.findConstantOwner(name);
    const copy = (owner ? owner.constants : this.consumer.constants)?.get(name);
    if (!copy || getConstantDigest(copy, this.registry) !== digest) return undefined;
    if (owner) this.aliases.push([owner, copy]);
    return copy;
  }

  private findConstantOwner(name: string): DeserializedValue | undefined {
    const parts = new Set([this.callParts?.fn, this.callParts?.args]);
    for (const part of parts) {
      if (part?.constants?.has(name)) return part;
      for (const used of part?.uses ?? []) parts.add(used);
    }
    return undefined;
  }

  private nameCopies(tags: NonNullable<Graph[4]>): void {
    const getRow = this.reader.getRowReader();
    for (const [row, name] of tags) {
      // A row is not created if only a replaced object refers to it.
      const copy = getRow(row) as object | undefined;
      if (!copy) continue;
      constantNames.set(copy, name);
      (this.constants ??= new Map()).set(name, copy);
    }
  }

  private resolveIdentity({ id, copy, isCurrent }: Identity, reader: GraphReader): unknown {
    const { state } = this.registry;
    const own = state.getObjectById(id);
    this.stateChecks.push(createIdentityCheck(state, id, own));
    if (own && (copy === undefined || isCurrent || !this.uncertainIds?.has(id))) {
      this.moduleObjects.push(own);
      return own;
    }
    if (copy === undefined)
      throw new TsworkerError(
        "CAPTURE_CHANGED",
        "The value refers to a function or an unserializable object that a module held, and the script has since replaced it. Await the value before you change the module.",
      );
    const value = reader.value(copy) as object;
    this.probedCopies?.set(id, value);
    if (!this.registry.isClientProcess) copiedObjectIds.set(value, id);
    return value;
  }

  /** Removes from `ids` those whose copies equal this thread's objects. A task may have changed an object that it returns. */
  private compareCopies(ids: Set<number>): void {
    const { state } = this.registry;
    if (this.probedCopies || !ids.values().some((id) => state.getObjectById(id) !== undefined)) return;
    const probe = new Deserializer(this.serialized, this.source);
    const copies = (probe.probedCopies = new Map<number, unknown>());
    void probe.load();
    probe.rebuild();
    for (const [id, copy] of copies) if (isEqualState(state.getObjectById(id), copy)) ids.delete(id);
  }

  private countCopies({ variables }: Closure): void {
    for (const variable of variables) {
      const { argumentState } = variable;
      for (const offset of argumentState?.referenceOffsets ?? [])
        (this.referenceOffsets ??= new Map<string, Set<number>>())
          .getOrInsert(argumentState!.declarationKey, new Set())
          .add(offset);
      if (variable.kind !== "copy" || variable.key === undefined) continue;
      const { holders = 0, assigned = false } = this.copies?.get(variable.key) ?? {};
      (this.copies ??= new Map()).set(variable.key, { holders: holders + 1, assigned: assigned || variable.assigned });
    }
  }

  private fetch(artifactKey: string): Promise<unknown> | undefined {
    return this.registry.fetch(artifactKey, this.source.fetchCode);
  }

  private loadImport({ module }: Pick<ModuleReference, "module">): Promise<unknown> | undefined {
    const needsArtifact = module.artifactKey !== undefined && !this.registry.isClientProcess;
    return after(needsArtifact ? this.fetch(module.artifactKey!) : undefined, () => this.registry.modules.load(module));
  }

  private loadClassByValue(classByValue: ClassByValue): Promise<unknown> | undefined {
    if (getClassById(classByValue.origin) ?? this.registry.classByValue.get(classByValue.artifactKey)) return undefined;
    return after(this.fetch(classByValue.artifactKey), () =>
      this.open(classByValue, this.registry.get(classByValue.artifactKey, "value").serializedValue).load(),
    );
  }

  private getClassByValue(classByValue: ClassByValue): unknown {
    const original = getClassById(classByValue.origin);
    if (original) return original;
    let deserialized = this.registry.classByValue.get(classByValue.artifactKey);
    if (!deserialized || !isClean(deserialized)) {
      const deserializer = this.open(
        classByValue,
        this.registry.get(classByValue.artifactKey, "value").serializedValue,
      );
      // Its code was loaded by `loadKept`, now or when it was first rebuilt.
      void deserializer.load();
      deserialized = deserializer.rebuild();
      if (Array.isArray(deserialized.value))
        deserialized.value = this.registry.codecs.add(...(deserialized.value as [object, Codec<unknown, unknown>]));
      referenceCache.set(deserialized.value as object, classByValue);
      this.registry.classByValue.set(classByValue.artifactKey, deserialized);
    }
    this.uses.push(deserialized);
    return deserialized.value;
  }

  private open(
    description: CodeDescriptor,
    serializedValue: SerializedValue,
    resolveInput?: Deserializer["resolveInput"],
  ): Deserializer {
    const deserializer = new Deserializer(serializedValue, this.source, resolveInput);
    deserializer.isNested = true;
    (this.inner ??= new Map()).set(description, deserializer);
    return deserializer;
  }
}

// These are apart from the class, so that they do not retain its decoded rows.
function createStateCheck(state: ModuleState, checks: (() => boolean)[]): () => boolean {
  let checkedRevision = state.revision;
  return () => {
    if (checkedRevision !== state.revision && !checks.every((check) => check())) return false;
    checkedRevision = state.revision;
    return true;
  };
}

function createImportCheck(registry: CodeRegistry, from: ModuleReference, value: unknown): () => boolean {
  return () => Object.is(getImportedValue(registry, from), value);
}

function createIdentityCheck(state: ModuleState, id: number, value: object | undefined): () => boolean {
  return () => state.getObjectById(id) === value;
}

function getNoRow(): undefined {
  return undefined;
}

/** `isDeepStrictEqual` does not see private fields. */
function isEqualState(own: object | undefined, copy: unknown): boolean {
  return (
    own !== undefined &&
    isDeepStrictEqual(own, copy) &&
    isDeepStrictEqual(readPrivateFields(own), readPrivateFields(copy as object))
  );
}

/** Most tasks wait for nothing, and a promise for each step would cost more than they do. */
export function after<T>(wait: Promise<unknown> | undefined, next: () => T): T | Promise<Awaited<T>> {
  return wait ? (wait.then(next) as Promise<Awaited<T>>) : next();
}

export function all(waits: (Promise<unknown> | undefined)[]): Promise<unknown> | undefined {
  return waits.some((wait) => wait !== undefined) ? Promise.all(waits.filter((wait) => wait !== undefined)) : undefined;
}
