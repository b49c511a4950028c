import { decode, type SerializedValue } from "@tsworker/protocol";
import type {
  ClassByValue,
  Closure,
  CodeDescriptor,
  CodeRegistry,
  FunctionCode,
  ModuleReference,
  Property,
  SegmentRecord,
  Variable,
} from "@tsworker/serialization";
import type { CallBody } from "../../submitter.ts";
import { digestOf, digestOfBytes } from "../tree.ts";
import type { CodeParts, Form } from "../values/inert.ts";
import type { NamedCode } from "../values/named-code.ts";
import { writeKeyValue } from "../values/write.ts";
import { describeSegment } from "./module-state.ts";
import { isUsersOwn, SourceDigests } from "./modules.ts";

/** Raised when equal work would get another key. What was saved under the old keys is then run again. */
const KEY_VERSION = 1;

/** The part of a key that all tasks of a call share. */
export interface CallKey {
  /** The group of the tasks that are told apart by a lone simple argument, and that of all the others. */
  plain: string;
  hashed: string;
  /** The place of each future's id in the walk. */
  futures: Map<number, number>;
}

/** Digests of values and calls, which cover all the code in them. */
export class Digests {
  private readonly registry: CodeRegistry;
  private readonly names: NamedCode;
  private readonly sources: SourceDigests;
  private readonly calls = new WeakMap<Uint8Array, CallKey>();
  private readonly functions = new WeakMap<FunctionCode, string>();
  private readonly segments = new WeakMap<Uint8Array, string>();
  private readonly units = new Map<string, string>();

  constructor(registry: CodeRegistry, names: NamedCode, allowsComputedImports: boolean) {
    this.registry = registry;
    this.names = names;
    this.sources = new SourceDigests(registry, names, allowsComputedImports);
  }

  ofCall(body: Uint8Array, stateSegments: Uint8Array[]): CallKey {
    let key = this.calls.get(body);
    if (key) return key;
    const { fn, args, setups, codecs } = decode(body) as CallBody;
    const futures = new Map<number, number>();
    const call = [
      KEY_VERSION,
      this.ofValue(fn, futures),
      this.ofValue(args, futures),
      setups.map((unit) => this.ofValue(this.registry.get(unit, "value").serializedValue, futures)),
      codecs.map((codec) => this.ofKept(codec)),
      ...(stateSegments.length > 0 ? [this.ofModuleState(stateSegments)] : []),
    ];
    key = { plain: digestOf([...call, "plain"]), hashed: digestOf([...call, "hashed"]), futures };
    this.calls.set(body, key);
    return key;
  }

  ofModuleState(segments: Uint8Array[]): string {
    const digestSegment = (bytes: Uint8Array): string =>
      digestOf(
        describeSegment(decode(bytes) as SegmentRecord, {
          ofValue: (value) => this.ofValue(value),
          ofModule: (module) => this.sources.ofModule(module),
          ofFunction: (code) => this.ofFunction(code),
        }),
      );
    return digestOf(segments.map((bytes) => this.segments.getOrInsertComputed(bytes, digestSegment)).sort());
  }

  ofValue(packed: SerializedValue, futures?: Map<number, number>): string {
    return digestOfBytes(writeKeyValue(packed, this.describe, futures));
  }

  private readonly describe = (description: CodeDescriptor, parts: CodeParts): Form[] => {
    switch (description.kind) {
      case "imported":
        return this.describeImport(description);
      case "closure":
        return this.describeClosure(description, parts);
      case "class":
        return ["class", this.ofKept(description), parts.token(description.origin)];
      case "bound":
        return ["bound", ...[description.target, description.self, ...description.args].map((slot) => parts.at(slot))];
      case "promisified":
        return ["promisified", parts.at(description.target)];
      case "constant":
        return [
          "constant",
          parts.at(description.owner),
          description.key,
          parts.packedApart(description.serializedValue),
        ];
      case "nested":
        return [
          "encoded",
          description.codec && this.ofKept(description.codec),
          parts.packedApart(description.serializedValue),
        ];
      case "identity": {
        const holder = this.names.locateObject(description.id);
        return [
          "module-object",
          holder && [this.sources.ofModule(holder.module), holder.name, holder.index],
          parts.at(description.copy),
        ];
      }
      case "alias":
        return ["alias", description.part, description.row];
      case "thread-local":
        return ["thread-local", parts.at(description.create)];
      case "require":
        return ["require", this.ofFunction(description.code)];
    }
  };

  private describeImport({ module, path, variable }: ModuleReference): Form[] {
    return ["import", this.sources.ofModule(module), path, variable];
  }

  private describeClosure({ code, name, variables, properties, asClass }: Closure, parts: CodeParts): Form[] {
    const digest = this.ofFunction(code);
    if (asClass) this.names.add(asClass.origin, digestOf([digest, name]));
    const describeAll = (list: Property[]): Form =>
      list.map(([key, value, enumerable, setter = []]) => [
        parts.at(key),
        parts.at(value),
        enumerable,
        ...setter.map((slot) => parts.at(slot)),
      ]);
    return [
      "function",
      digest,
      name,
      variables
        .toSorted((a, b) => (a.name < b.name ? -1 : 1))
        .map((variable) => [variable.name, ...this.describeVariable(variable, parts)]),
      describeAll(properties),
      asClass && [
        parts.at(asClass.parent),
        describeAll(asClass.prototypeProperties),
        ...(asClass.privateFields ?? []).map(([field, value]) => [field, parts.at(value)]),
      ],
    ];
  }

  private describeVariable(variable: Variable, parts: CodeParts): Form[] {
    switch (variable.kind) {
      case "copy":
        return ["copy", parts.at(variable.value), variable.key && parts.token(variable.key)];
      case "cache":
        return ["cache", variable.initial, parts.token(variable.key)];
      case "import": {
        // A module may have taken them from a file or the environment as it loaded.
        const seen = isUsersOwn(variable.from.module) ? variable.expected : [];
        return [...this.describeImport(variable.from), seen.map(([path, slot]) => [path, parts.at(slot)])];
      }
    }
  }

  private ofFunction(encoded: Closure["code"]): string {
    const code = this.registry.getFunctionCode(encoded);
    return this.functions.getOrInsertComputed(code, () => this.sources.ofFunction(code));
  }

  private ofKept({ artifactKey, origin }: ClassByValue): string {
    // One that a task made is not here. Its unit is named by a hash that no other run repeats.
    if (!this.registry.has(artifactKey)) return artifactKey;
    const digest = this.units.getOrInsertComputed(artifactKey, () =>
      this.ofValue(this.registry.get(artifactKey, "value").serializedValue),
    );
    // A class has been named by its source by now, which leaves the codecs.
    this.names.add(origin, digest);
    return digest;
  }
}
