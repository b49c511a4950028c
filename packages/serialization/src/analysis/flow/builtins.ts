export const TYPED_ARRAY = /^(Big)?(Int|Uint|Float)\d+(Clamped)?Array$/;

/** Global functions that only read their arguments, and return nothing that refers to them. */
export const READ_ONLY_FUNCTION =
  /^((console|Math|Number)\.\w+|Object\.(keys|hasOwn|is|isFrozen|getOwnPropertyNames)|Array\.isArray|ArrayBuffer\.isView|Number|String|Boolean|BigInt|parseInt|parseFloat|isNaN|isFinite)$/;

/** Methods of built-in collections that change their receiver. */
export const MUTATING_METHOD = /^(push|unshift|pop|shift|splice|sort|reverse|fill|copyWithin|set|add|delete|clear)$/;

/** Methods that store their arguments in their receiver. */
export const INSERTING_METHOD = /^(push|unshift|splice|fill|set|add)$/;

/** Methods that call their first argument before they return, if their receiver is not an iterator. */
export const CALLBACK_METHOD =
  /^(map|flatMap|filter|forEach|some|every|find|findLast|findIndex|findLastIndex|reduce|reduceRight|sort|toSorted)$/;

/** Methods by result: a primitive, an element, a new collection of the same elements, or the receiver's own memory. */
export const RETURNS_PRIMITIVE =
  /^(includes|indexOf|lastIndexOf|has|hasOwnProperty|join|toString|toLocaleString|some|every|findIndex|findLastIndex|forEach|push|unshift|delete|clear)$/;
export const RETURNS_ELEMENT = /^(at|get|find|findLast|pop|shift)$/;
export const RETURNS_COPY =
  /^(slice|splice|concat|filter|toSorted|toReversed|toSpliced|with|keys|values|toArray|take|drop)$/;
export const RETURNS_RECEIVER = /^(sort|reverse|fill|copyWithin|set|add|subarray|valueOf)$/;

/** Whether only strings or numbers have a method named `key`, so that calling it on plain data throws. */
export function isPrimitiveMethod(key: string): boolean {
  const hasKey = ({ prototype }: { prototype: object }): boolean => key in prototype;
  return [String, Number].some(hasKey) && ![Array, Map, Set, Uint8Array, Iterator].some(hasKey);
}
