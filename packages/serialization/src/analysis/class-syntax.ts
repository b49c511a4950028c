import { types } from "node:util";
import { parseExpressionAt, type ArrowFunctionExpression, type ClassExpression, type FunctionExpression } from "acorn";
import { builtinByPrototype } from "../values/builtins.ts";

type FunctionSyntax = ClassExpression | FunctionExpression | ArrowFunctionExpression;

const syntaxByClass = new WeakMap<object, ClassExpression | undefined>();

/** Undefined for a method, and for a native or bound function. */
export function parseFunction(fn: object): FunctionSyntax | undefined {
  try {
    const node = parseExpressionAt(Function.prototype.toString.call(fn), 0, {
      ecmaVersion: "latest",
      allowImportExportEverywhere: true,
      allowAwaitOutsideFunction: true,
      allowSuperOutsideMethod: true,
      checkPrivateFields: false,
    });
    return node.type === "ClassExpression" || "params" in node ? node : undefined;
  } catch {
    return undefined;
  }
}

/** The syntax tree of a class that mentions a private name. Undefined for any other function, which is not parsed. */
export function parseClassWithPrivateNames(userClass: object): ClassExpression | undefined {
  return syntaxByClass.getOrInsertComputed(userClass, () => {
    const source = Function.prototype.toString.call(userClass);
    const node = /^class\b/.test(source) && source.includes("#") ? parseFunction(userClass) : undefined;
    return node?.type === "ClassExpression" ? node : undefined;
  });
}

/** The private members that `userClass` itself declares, with their `#`, in source order. */
export function listPrivateMembers(userClass: object): { name: string; isField: boolean; isStatic: boolean }[] {
  return (parseClassWithPrivateNames(userClass)?.body.body ?? []).flatMap((member) =>
    member.type !== "StaticBlock" && member.key.type === "PrivateIdentifier"
      ? [{ name: `#${member.key.name}`, isField: member.type === "PropertyDefinition", isStatic: member.static }]
      : [],
  );
}

/** For a class that has private members. */
export function isDerivedClass(userClass: object): boolean {
  return parseClassWithPrivateNames(userClass)!.superClass !== null;
}

const classesByPrototype = new WeakMap<object, object[]>();
const declaringClassesByPrototype = new WeakMap<object, object[]>();

/** The classes in a prototype chain, base class first, without built-in ones such as `URL`. */
export function listClasses(prototype: object | null): object[] {
  if (prototype === null || builtinByPrototype.has(prototype) || types.isProxy(prototype)) return [];
  return classesByPrototype.getOrInsertComputed(prototype, () => {
    const userClass: unknown = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value;
    const inherited = listClasses(Object.getPrototypeOf(prototype) as object | null);
    return typeof userClass === "function" ? [...inherited, userClass] : inherited;
  });
}

/** Those of `listClasses` that declare private instance members. */
export function listDeclaringClasses(prototype: object): object[] {
  return declaringClassesByPrototype.getOrInsertComputed(prototype, findDeclaringClasses);
}

function findDeclaringClasses(prototype: object): object[] {
  return listClasses(prototype).filter((userClass) => listPrivateMembers(userClass).some(({ isStatic }) => !isStatic));
}
