import { SerializationError } from "../values/serialization-error.ts";
import { isDerivedClass, listDeclaringClasses, parseClassWithPrivateNames } from "./class-syntax.ts";
import { constructUntil, createPausingParent, findInitializedLocation } from "./constructor-debugger.ts";
import { createArguments, INERT_VALUE, InertTarget } from "./inert-value.ts";
import { checkInitialization } from "./initializer-effects.ts";
import { EffectFinder } from "./side-effects.ts";

/** Adds the private members of one class to `instance`. A base class returns a new object instead. */
type Initializer = (instance: object) => object;

/** Tried in turn, to pass a constructor's validation. */
const ARGUMENT_LISTS = [INERT_VALUE, 1, "1"].map(createArguments);

const initializerByClass = new WeakMap<object, Initializer | SerializationError>();

/**
 * An instance that has the private members of its classes and no own properties, created without side effects. The
 * values of its private fields are arbitrary. `base` is the instance of the built-in class that `userClass` extends.
 */
export function createBlankInstance(userClass: object, base: object = {}): object {
  const { prototype } = userClass as { prototype: object };
  const builtinKeys = Reflect.ownKeys(base);
  // Initializers may read what the constructor of a parent class, which is skipped, would have assigned.
  let instance = Object.setPrototypeOf(base, INERT_VALUE) as object;
  for (const declaringClass of listDeclaringClasses(prototype)) instance = getInitializer(declaringClass)(instance);
  for (const key of Reflect.ownKeys(instance).reverse())
    if (!builtinKeys.includes(key)) Reflect.deleteProperty(instance, key);
  return Object.setPrototypeOf(instance, prototype) as object;
}

/** Throws the `SerializationError` that `createBlankInstance` would throw because of this class. */
export function assertInitializable(declaringClass: object): void {
  getInitializer(declaringClass);
}

function getInitializer(userClass: object): Initializer {
  const initializer = initializerByClass.getOrInsertComputed(userClass, () => {
    try {
      return createDirectInitializer(userClass) ?? createInterruptingInitializer(userClass);
    } catch (error) {
      if (error instanceof SerializationError) return error;
      throw error;
    }
  });
  if (initializer instanceof SerializationError) throw initializer;
  return initializer;
}

/** Runs the whole constructor, if it accepts some arguments, has no side effect and leaves the instance modifiable. */
function createDirectInitializer(userClass: object): Initializer | undefined {
  const [finder, syntax] = [new EffectFinder(userClass), parseClassWithPrivateNames(userClass)!];
  if (finder.findInInitializers(syntax).length + finder.findInConstructor(syntax, { isInert: true }).length > 0)
    return undefined;
  const initialize = (instance: object, args: unknown[]): object =>
    withParent(
      userClass,
      () => instance,
      () => construct(userClass, args),
    );
  const args = ARGUMENT_LISTS.find((candidate) => {
    try {
      return isModifiable(initialize(Object.create(INERT_VALUE) as object, candidate));
    } catch {
      return false;
    }
  });
  return args && ((instance) => initialize(instance, args));
}

/** Abandons the constructor as soon as the fields exist, which takes a few hundred microseconds. */
function createInterruptingInitializer(userClass: object): Initializer {
  const saveState = checkInitialization(userClass);
  const withStateRestored = <Result>(action: () => Result): Result => {
    const restoreState = saveState?.();
    try {
      return action();
    } finally {
      restoreState?.();
    }
  };
  const args = isDerivedClass(userClass) ? findArgumentsForSuperCall(userClass) : ARGUMENT_LISTS[0]!;
  const runConstructor = (): object => construct(userClass, args);
  const probe = Object.create(INERT_VALUE) as object;
  const location = withStateRestored(() =>
    withParentClass(userClass, createPausingParent(probe), () =>
      findInitializedLocation(userClass, probe, runConstructor),
    ),
  );
  return (instance) =>
    withStateRestored(() =>
      withParent(
        userClass,
        () => instance,
        () => constructUntil(location, runConstructor),
      ),
    );
}

function findArgumentsForSuperCall(userClass: object): unknown[] {
  const superCall = new Error("super() was called.");
  const throwSuperCall = (): never => {
    throw superCall;
  };
  const reachesSuperCall = (candidate: unknown[]): boolean => {
    try {
      return !construct(userClass, candidate);
    } catch (error) {
      return error === superCall;
    }
  };
  const args = withParent(userClass, throwSuperCall, () => ARGUMENT_LISTS.find(reachesSuperCall));
  if (args) return args;
  throw new SerializationError(
    "its constructor validates its arguments before super() returns. Move that code after the super() call",
  );
}

function construct(userClass: object, args: unknown[]): object {
  return Reflect.construct(userClass as () => void, args, InertTarget) as object;
}

function isModifiable(instance: object): boolean {
  return (
    Object.getPrototypeOf(instance) === INERT_VALUE &&
    Object.isExtensible(instance) &&
    Object.getOwnPropertyNames(instance).every((key) => Object.getOwnPropertyDescriptor(instance, key)!.configurable)
  );
}

/** A derived class adds its fields to whichever object its parent's constructor returns. */
function withParent<Result>(userClass: object, getInstance: () => object, action: () => Result): Result {
  function Parent(): object {
    return getInstance();
  }
  return withParentClass(userClass, Parent, action);
}

function withParentClass<Result>(userClass: object, parent: object, action: () => Result): Result {
  if (!isDerivedClass(userClass)) return action();
  const original = Object.getPrototypeOf(userClass) as object;
  if (!Reflect.setPrototypeOf(userClass, parent))
    throw new SerializationError("its class is derived, has private members and is frozen. Do not freeze the class");
  try {
    return action();
  } finally {
    Reflect.setPrototypeOf(userClass, original);
  }
}
