// An `Intl` object is immutable, and its resolved options are enough to create it again.
import { isDeepStrictEqual, types } from "node:util";
import { SerializationError } from "../values/serialization-error.ts";

export type IntlRecipe = [className: string, options: { locale: string }];

type IntlClass = new (locale: string, options: object) => { resolvedOptions(): { locale: string } };

/** Undefined unless `value` is a direct instance of a class of `Intl` that has resolved options. */
export function getIntlRecipe(value: object): IntlRecipe | undefined {
  if (types.isProxy(value)) return undefined;
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === null || !Object.hasOwn(prototype, "resolvedOptions")) return undefined;
  const { name } = prototype.constructor;
  return Reflect.get(Intl, name) === prototype.constructor
    ? [name, (value as InstanceType<IntlClass>).resolvedOptions()]
    : undefined;
}

export function createIntlObject([className, options]: IntlRecipe): object {
  const created = new (Reflect.get(Intl, className) as IntlClass)(options.locale, options);
  if (!isDeepStrictEqual(created.resolvedOptions(), options))
    throw new SerializationError(`it is an Intl.${className} whose options resolve differently on the worker`);
  return created;
}
