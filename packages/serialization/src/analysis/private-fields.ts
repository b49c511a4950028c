import { types } from "node:util";
import { listClasses, listDeclaringClasses, listPrivateMembers } from "./class-syntax.ts";
import { evaluateToReference, runInClassScope } from "./constructor-debugger.ts";
import { evaluate, REGISTERS, withRegisters } from "./debug-session.ts";
import { getWeakStores, readWeakField, writeWeakField } from "./weak-fields.ts";

export { createBlankInstance } from "./blank-instance.ts";

type Accessors = [read: (object: object) => unknown, write: (object: object, value: unknown) => void];

/** A lookup by name takes about 50 µs, and compiling a class's accessors about as long as this many lookups. */
const MAX_LOOKUPS_BY_NAME = 500;

/** The private fields that one class declares, for its instances or for itself. */
class DeclaredFields {
  readonly names: string[];
  private readonly userClass: object;
  private accessors: Accessors[] | undefined;
  private lookupCount = 0;

  constructor(userClass: object, isStatic: boolean) {
    this.userClass = userClass;
    this.names = listPrivateMembers(userClass)
      .filter((member) => member.isField && member.isStatic === isStatic)
      .map(({ name }) => name);
  }

  /** Throws if `object` lacks the field. `isAmbiguous` means that another of its classes declares the same name. */
  getAccessors(index: number, isAmbiguous: boolean): Accessors {
    if (!this.accessors && (isAmbiguous || ++this.lookupCount > MAX_LOOKUPS_BY_NAME)) this.compileAccessors();
    const field = `${REGISTERS}[0].${this.names[index]}`;
    return (
      this.accessors?.[index] ?? [
        (object) => evaluateInRepl(field, [object]),
        (object, value) => evaluateInRepl(`${field} = ${REGISTERS}[1]`, [object, value]),
      ]
    );
  }

  private compileAccessors(): void {
    const sources = this.names.map(
      (name) => `[(object) => object.${name}, (object, value) => { object.${name} = value; }]`,
    );
    runInClassScope(this.userClass, (evaluateInFrame) => {
      this.accessors = evaluateToReference(evaluateInFrame, `[${sources.join()}]`) as Accessors[];
    });
  }
}

/** By the name that `readPrivateFields` reports. */
type FieldTable = Map<string, () => Accessors>;

const instanceTables = new WeakMap<object, FieldTable>();
const staticTables = new WeakMap<object, FieldTable>();
const instanceFieldsByClass = new WeakMap<object, DeclaredFields>();
const NO_FIELDS: FieldTable = new Map();

/**
 * The private fields of an instance, or the static ones of a class, by reference. Each name includes its `#`. Where a
 * subclass repeats a name, its field is `#name'`. An entry in a class's WeakMap, such as a lowered private field, has the
 * name of that variable.
 */
export function readPrivateFields(object: object): [name: string, value: unknown][] {
  const entries: [string, unknown][] = [];
  for (const [name, getAccessors] of getFieldTable(object)) {
    const [read] = getAccessors();
    try {
      entries.push([name, read(object)]);
    } catch {
      // A prototype, or an object made by `Object.create`, inherits from the class and lacks its fields.
    }
  }
  return entries;
}

/** Assigns a field that `readPrivateFields(object)` lists. */
export function writePrivateField(object: object, name: string, value: unknown): void {
  const getAccessors = getFieldTable(object).get(name);
  if (!getAccessors) throw new TypeError(`The object has no private field ${name}.`);
  getAccessors()[1](object, value);
}

/** The names that `readPrivateFields` reports if `object` has all the fields of its classes. */
export function listFieldNames(object: object): string[] {
  const table = getFieldTable(object);
  return table.size === 0 ? [] : [...table.keys()];
}

/** At the top level of a script in REPL mode, V8 accepts `object.#name` and looks the field up by its name. */
function evaluateInRepl(expression: string, values: unknown[]): unknown {
  const registers = withRegisters(values, () =>
    evaluate(`void (${REGISTERS}[2] = ${expression})`, { replMode: true, silent: true }),
  );
  if (!(2 in registers)) throw new TypeError("The object lacks a private field that its class declares.");
  return registers[2];
}

function getFieldTable(object: object): FieldTable {
  if (types.isProxy(object)) return NO_FIELDS;
  if (typeof object === "function") return staticTables.getOrInsertComputed(object, createStaticTable);
  const prototype = Object.getPrototypeOf(object) as object | null;
  if (prototype === null || prototype === Object.prototype) return NO_FIELDS;
  return instanceTables.getOrInsertComputed(prototype, createInstanceTable);
}

function createStaticTable(userClass: object): FieldTable {
  const fields = new DeclaredFields(userClass, true);
  return new Map(fields.names.map((name, index) => [name, () => fields.getAccessors(index, false)]));
}

function createInstanceTable(prototype: object): FieldTable {
  const classes = listDeclaringClasses(prototype);
  const table: FieldTable = new Map();
  const addField = (name: string, getAccessors: () => Accessors): unknown =>
    table.has(name) ? addField(`${name}'`, getAccessors) : table.set(name, getAccessors);
  for (const userClass of classes) {
    const fields = instanceFieldsByClass.getOrInsertComputed(userClass, () => new DeclaredFields(userClass, false));
    const otherMembers = classes.filter((other) => other !== userClass).flatMap(listPrivateMembers);
    for (const [index, declaredName] of fields.names.entries()) {
      const isAmbiguous = otherMembers.some(({ name }) => name === declaredName);
      addField(declaredName, () => fields.getAccessors(index, isAmbiguous));
    }
  }
  for (const [name, store] of listClasses(prototype).flatMap((userClass) => [...getWeakStores(userClass)]))
    addField(name, () => [
      (object) => readWeakField(store, object),
      (object, value) => writeWeakField(store, object, value),
    ]);
  return table;
}
