// Live access to the variables that a function has captured.
import { evaluateInFunction } from "./frame-evaluation.ts";
import { inspectClosure } from "./inspect-closure.ts";
import { inspectFunction, lookUpVariable } from "./inspector.ts";

/** A variable, or anything else that holds one value. */
export interface Cell {
  value: unknown;
}

const PROBE = Symbol("probe");

const cellsByFunction = new WeakMap<object, Map<string, Cell | undefined>>();

/**
 * A live accessor for the variable `name` that `fn` captures. Undefined if no frame can be opened without running user
 * code, as for a class that uses the variable only in its constructor.
 */
export function openVariable(fn: object, name: string): Cell | undefined {
  return cellsByFunction
    .getOrInsertComputed(fn, () => new Map())
    .getOrInsertComputed(name, () => {
      const callable = isClassSyntax(fn) ? findMethodUsing(fn, name) : fn;
      const accessor = `{ get value() { return ${name}; }, set value(ᐁ) { ${name} = ᐁ; } }`;
      return callable && (evaluateInFunction(callable as () => unknown, accessor) as Cell | undefined);
    });
}

/** A cell for a variable that is reassigned. It reads through the inspector if `openVariable` is not possible. */
export function getVariableCell(fn: object, name: string): Cell {
  return (
    openVariable(fn, name) ?? {
      get value() {
        return lookUpVariable(inspectFunction(fn).scopes, name)?.value;
      },
    }
  );
}

/** Whether two cells are one variable. The engine shows this only by a write through one and a read through the other. */
export function isSameVariable(cell: Cell, other: Cell): boolean {
  const { value } = cell;
  if (cell === other) return true;
  if (!Object.is(value, other.value) || !Reflect.set(cell, "value", PROBE)) return false;
  const isSame = other.value === PROBE;
  cell.value = value;
  return isSame;
}

function isClassSyntax(fn: object): boolean {
  return Object.getOwnPropertyDescriptor(fn, "prototype")?.writable === false;
}

/** A constructor is of no use, since its field initializers run before the pause. */
function findMethodUsing(userClass: object, name: string): object | undefined {
  const classSource = Function.prototype.toString.call(userClass);
  return [userClass, Reflect.get(userClass, "prototype") as object]
    .flatMap((holder) => Object.values(Object.getOwnPropertyDescriptors(holder)) as Record<string, unknown>[])
    .flatMap(({ value, get, set }) => [value, get, set])
    .filter((member) => typeof member === "function" && !isClassSyntax(member))
    .find(
      (member): member is object =>
        classSource.includes(Function.prototype.toString.call(member)) &&
        inspectClosure(member as object)?.analysis.freeVariables.some((free) => free.name === name) === true,
    );
}
