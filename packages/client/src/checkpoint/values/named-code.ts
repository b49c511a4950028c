import { isAbsolute } from "node:path";
import {
  getClassById,
  getPackageRoot,
  resolveModuleRef,
  Serializer,
  type ClassByValue,
  type CodeDescriptor,
  type CodeRegistry,
  type Identity,
  type ModuleRef,
  type ModuleReference,
  type Slot,
  type StateTracker,
} from "@tsworker/serialization";
import { countIn, listIn, textIn, Unreadable, type Tree } from "../tree.ts";
import type { CodeParts, Form } from "./inert.ts";
import type { StoredParts } from "./read.ts";

/** A result holds code that a later run could not find again. */
export class Unsavable extends Error {}

/**
 * The code in stored results. None is stored: a result only names a class, codec or module that the keys of this run
 * have covered, by a name that follows from its source.
 */
export class NamedCode {
  private readonly registry: CodeRegistry;
  private readonly names = new Map<string, string>();
  /** Null where two things have one name. */
  private readonly targets = new Map<string, string | null>();
  private readonly kept = new Map<string, ClassByValue>();

  constructor(registry: CodeRegistry) {
    this.registry = registry;
  }

  /** `target` is the origin of a class or codec, the path of a module, or the folder of a package. */
  add(target: string, name: string): void {
    if (this.names.has(target)) return;
    this.names.set(target, name);
    this.targets.set(name, this.targets.has(name) ? null : target);
  }

  describe(description: CodeDescriptor, parts: CodeParts): Form[] {
    switch (description.kind) {
      case "imported": {
        const { module, path, variable, interop } = description;
        return ["import", this.describeModule(module), path, variable, interop];
      }
      case "class":
        return ["class", this.nameOf(description.origin, "a class that was made inside the task")];
      case "constant":
        return [
          "constant",
          parts.at(description.owner),
          description.key,
          parts.packedApart(description.serializedValue),
        ];
      case "nested": {
        const codec = this.nameOf(description.codec?.origin, "an instance whose codec was registered inside the task");
        return ["encoded", codec, parts.packedApart(description.serializedValue)];
      }
      case "identity": {
        const holder = this.locateObject(description.id);
        if (!holder && description.copy === undefined)
          throw new Unsavable("it holds a function that the script has replaced");
        const isNamed =
          holder &&
          (!isAbsolute(holder.module.id) || this.names.has(holder.module.id) || description.copy === undefined);
        return [
          "module-object",
          isNamed ? [this.describeModule(holder.module), holder.name, holder.index] : null,
          parts.at(description.copy),
        ];
      }
      default:
        throw new Unsavable("it holds a function that no module exports");
    }
  }

  /** The units that the description needs are added to `units`. */
  find([tag, ...fields]: Tree[], parts: StoredParts, units: Set<string>): CodeDescriptor {
    if (tag === "class") return this.findKept(fields[0], units);
    if (tag === "encoded")
      return { kind: "nested", codec: this.findKept(fields[0], units), serializedValue: parts.packedApart(fields[1]) };
    if (tag === "module-object") return this.findObject(fields[0], parts.at(fields[1]), units);
    if (tag === "constant") {
      const [owner, key, value] = fields;
      return { kind: "constant", owner: parts.at(owner), key: textIn(key), serializedValue: parts.packedApart(value) };
    }
    if (tag !== "import") throw new Unreadable("it names no code");
    const [module, path, variable, interop] = fields;
    const found = {
      kind: "imported",
      module: this.findModule(listIn(module)),
      path: listIn(path).map(textIn),
    } as const;
    if (found.module.artifactKey) units.add(found.module.artifactKey);
    return {
      ...found,
      variable: variable as ModuleReference["variable"],
      interop: interop as ModuleReference["interop"],
    };
  }

  /** The binding that holds the module object with this id, and the object's index in that binding's segment. */
  locateObject(id: number): { module: ModuleRef; name: string; index: number } | undefined {
    const value = this.tracker.getObjectById(id);
    const holder = value && this.tracker.findHolder(value);
    return (
      holder && { module: holder.binding.module, name: holder.binding.name, index: holder.segment.objects.get(value)! }
    );
  }

  private get tracker(): StateTracker {
    return this.registry.state as StateTracker;
  }

  /** An object that this run lacks is restored as its copy. */
  private findObject(location: Tree, copy: Slot, units: Set<string>): Identity {
    const [moduleName, name, index] = location === null ? [] : listIn(location);
    const module = moduleName === undefined ? undefined : this.findModule(listIn(moduleName));
    const value = module && this.tracker.findObject(module, textIn(name), countIn(index));
    if (!value && copy === undefined) throw new Unreadable("it names a function that this run lacks");
    if (copy !== undefined) return { kind: "identity", id: value ? this.tracker.getObjectId(value)! : -1, copy };
    if (module!.artifactKey) units.add(module!.artifactKey);
    return { kind: "identity", id: this.tracker.getObjectId(value!)!, module };
  }

  private describeModule({ id, via }: ModuleRef): Tree {
    if (!isAbsolute(id)) return [via, null, id];
    const root = getPackageRoot(id) ?? id;
    return [via, this.nameOf(root, `code from ${id}, which the task does not import by name`), id.slice(root.length)];
  }

  private findModule([way, name, rest]: Tree[]): ModuleRef {
    const via = way === "import" ? way : "require";
    if (name === null) return { id: textIn(rest), via };
    const id = this.targetOf(name) + textIn(rest);
    const module = resolveModuleRef(this.registry, { specifier: id, via }, id);
    if (!module) throw new Unreadable(`${id} is gone`);
    return module;
  }

  private findKept(name: Tree, units: Set<string>): ClassByValue {
    const origin = this.targetOf(name);
    const original = getClassById(origin);
    if (!original) throw new Unreadable("its class is gone");
    const kept = this.kept.getOrInsertComputed(origin, () =>
      new Serializer(this.registry, { isForCheckpoint: true }).serializeClassOnce(
        original,
        "the class of a saved result",
      ),
    );
    units.add(kept.artifactKey);
    return kept;
  }

  private nameOf(target: string | undefined, unknown: string): string {
    const name = target === undefined ? undefined : this.names.get(target);
    if (name === undefined) throw new Unsavable(`it holds ${unknown}`);
    if (this.targets.get(name) === null) throw new Unsavable("it holds one of several classes with the same source");
    return name;
  }

  private targetOf(name: Tree): string {
    const target = this.targets.get(textIn(name));
    if (!target) throw new Unreadable("it names code that this run lacks, or has twice");
    return target;
  }
}
