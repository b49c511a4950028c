/** Generates data, and code that reads or mutates it, for the tests of the mutation analysis. */

export function createRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), 1 | state);
    bits = (bits + Math.imul(bits ^ (bits >>> 7), 61 | bits)) ^ bits;
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
  return { chance: (probability) => next() < probability, pick: (items) => items[Math.floor(next() * items.length)] };
}

/** A type is a list of container kinds, outermost first. */
export function generateType(random) {
  const containers = Array.from({ length: random.pick([0, 1, 1, 1, 2, 2]) }, () =>
    random.pick(["array", "array", "map", "keyedMap", "set", "object"]),
  );
  return [...containers, random.pick(["row", "row", "typed"])];
}

/** The source of an expression that creates a value of the type. */
export function generateData([kind, ...rest]) {
  if (kind === "row") return "({ count: 1 })";
  if (kind === "typed") return "new Uint8Array([2, 1])";
  const child = generateData(rest);
  return {
    array: `[${child}, ${child}]`,
    map: `new Map([[0, ${child}], [1, ${child}]])`,
    keyedMap: `new Map([[${child}, 0], [${child}, 1]])`,
    set: `new Set([${child}, ${child}])`,
    object: `({ left: ${child}, right: ${child} })`,
  }[kind];
}

// In a template, $ is the value, @ a new variable, and BODY the statements that use that variable.
const ITERATE = [
  "for (const @ of $) { BODY }",
  "$.forEach((@) => { BODY });",
  "{ const [@] = $; BODY }",
  "{ const [, ...rest] = $; const @ = rest[0]; BODY }",
  "{ const @ = [...$][0]; BODY }",
  "for (const [, @] of $.entries()) { BODY }",
  "{ const @ = $.values().next().value; BODY }",
  "Array.from($, (@) => { BODY });",
  "for (const @ of new Set($)) { BODY }",
  "((@) => { BODY })(...$);",
];
const DESCEND = {
  array: [
    ...ITERATE,
    "{ const @ = $[0]; BODY }",
    "{ const @ = $?.at(-1); BODY }",
    "for (let i = 0; i < $.length; i++) { const @ = $[i]; BODY }",
    "$.map(function (@) { BODY });",
    "$.reduce((sum, @) => { BODY }, 0);",
    "$.reduce((@) => { BODY });",
    "{ const @ = $.reduce((best, item) => item, null); BODY }",
    "{ const @ = $.map((item) => item)[0]; BODY }",
    "{ const @ = $.flatMap((item) => [item])[0]; BODY }",
    "{ const @ = $.filter(Boolean).slice().find(() => true); BODY }",
    "{ const @ = [].concat($).pop(); BODY }",
    "[...$].sort((other, @) => { BODY });",
    "$.toSorted((@) => { BODY });",
    "$.forEach((...args) => { const @ = args[0]; BODY });",
    "{ const { 0: @ } = $; BODY }",
  ],
  set: [...ITERATE, "$.forEach((_, @) => { BODY });", "for (const [@] of $.entries()) { BODY }"],
  map: [
    "for (const [, @] of $) { BODY }",
    "for (const entry of $) { const @ = entry[1]; BODY }",
    "for (const [, @] of $.entries()) { BODY }",
    "for (const @ of $.values()) { BODY }",
    "{ const @ = $.get(0); BODY }",
    "{ const [[, @]] = $; BODY }",
    "{ const @ = [...$][0][1]; BODY }",
    "{ const @ = [...$].flat()[1]; BODY }",
    "{ const @ = new Map($).get(1); BODY }",
    "{ const @ = Object.fromEntries($)[0]; BODY }",
    "$.forEach((@) => { BODY });",
    "$.entries().forEach(([, @]) => { BODY });",
    "Array.from($, ([, @]) => { BODY });",
  ],
  keyedMap: ["for (const [@] of $) { BODY }", "for (const @ of $.keys()) { BODY }", "$.forEach((_, @) => { BODY });"],
  object: [
    "{ const @ = $.left; BODY }",
    "{ const { right: @ } = $; BODY }",
    "{ const { left, ...rest } = $; const @ = rest.right; BODY }",
    "{ const @ = { ...$ }.left; BODY }",
    "{ const @ = Object.assign({}, $).left; BODY }",
    "for (const key in $) { const @ = $[key]; BODY }",
    "for (const @ of Object.values($)) { BODY }",
    "for (const [, @] of Object.entries($)) { BODY }",
  ],
};
const ALIAS = [
  "{ const @ = $; BODY }",
  "{ let @; @ = $; BODY }",
  "{ let @; @ ??= $; BODY }",
  "{ const @ = ($ ? $ : null) ?? null; BODY }",
  "{ const @ = (0, true && $); BODY }",
  "{ const [@ = $] = []; BODY }",
  "{ const @ = { inner: $ }.inner; BODY }",
  "{ const box = {}; box.inner = $; const @ = box.inner; BODY }",
  "{ const box = {}; [box.inner] = [$]; const @ = box.inner; BODY }",
  "{ const box = []; box.push($); const @ = box[0]; BODY }",
  "{ const box = []; const alias = box; alias[0] = $; const @ = box[0]; BODY }",
  "{ const box = new Map(); box.set(0, $); const @ = box.get(0); BODY }",
  "{ const get = () => $; const @ = get(); BODY }",
  "{ const @ = [0].map(() => $)[0]; BODY }",
  "[0].reduce((@) => { BODY }, $);",
  "{ function use(@) { BODY } use($); }",
  "{ let use = () => {}; use = (@) => { BODY }; use($); }",
  "{ const @ = identity($); BODY }",
  "{ const @ = $.valueOf(); BODY }",
  "{ const @ = (function* () { yield $; })().next().value; BODY }",
  "(function () { const @ = arguments[0]; BODY })($);",
  "[0].forEach(function () { const @ = this; BODY }, $);",
  "({ inner: $, use() { const @ = this.inner; BODY } }).use();",
  "({ inner: $, get size() { const @ = this.inner; BODY } }).size;",
  "'' + { inner: $, toString() { const @ = this.inner; BODY return ''; } };",
  "{ const box = [$]; box.toString = function () { const @ = this[0]; BODY return ''; }; '' + box; }",
  "({ map(get) { const @ = get(); BODY } }).map(() => $);",
  "({ includes(@) { BODY } }).includes($);",
  "$ instanceof { [Symbol.hasInstance](@) { BODY } };",
  "((_, @) => { BODY })`${$}`;",
  "try { throw $; } catch (@) { BODY }",
  "new (class { constructor(@) { BODY } })($);",
  "JSON.stringify($, (key, @) => { if (key === '') { BODY } });",
];
const COLLECTION_ALIAS = ["$.forEach((_, __, @) => { BODY });"];
const KIND_ALIAS = {
  array: [...COLLECTION_ALIAS, "$.reduce((_, __, ___, @) => { BODY }, 0);", "$.some((_, __, @) => { BODY });"],
  typed: [...COLLECTION_ALIAS, "{ const @ = $.subarray(); BODY }", "{ const @ = new Uint8Array($.buffer); BODY }"],
  map: COLLECTION_ALIAS,
  set: COLLECTION_ALIAS,
};
const READ = {
  row: ["sum += $.count;", "sum += Math.abs($.count);", "sum += readCount($);", "sum += JSON.stringify($).length;"],
  typed: ["sum += $[0];", "sum += Math.max(...$);", "sum += $.reduce((a, b) => a + b);", "sum += $.slice().sort()[0];"],
  array: ["sum += $.length;", "sum += $.indexOf(0);"],
  map: ["sum += $.size;", "sum += $.has(0);"],
  keyedMap: ["sum += $.size;"],
  set: ["sum += $.size;"],
  object: ["sum += Object.keys($).length;"],
};
const ANY_WRITE = [
  "$.extra = 1;",
  "({ a: $.extra } = { a: 1 });",
  "Object.assign($, { extra: 1 });",
  "addExtra($);",
  "replaced($);",
  "helpers.replaced($);",
];
const WRITE = {
  row: [
    "$.count++;",
    "delete $?.count;",
    "[$.count] = [7];",
    "for ($.count of [7]);",
    "$.count &&= 7;",
    "Object.freeze($);",
  ],
  typed: ["$[0]++;", "$.fill(7);", "$.set([7]);", "($?.fill)(7);", "$['fi' + 'll'](7);"],
  array: ["$.push(1);", "$.reverse();", "$.length = 0;", "Array.prototype.pop.call($);", "$.pop``;"],
  map: ["$.clear();", "$.set(7, 7);", "$.getOrInsert(7, 7);"],
  keyedMap: ["$.clear();"],
  set: ["$.add(7);", "$.clear();"],
  object: ["$.left = null;", "delete $.right;"],
};

/** Declarations that generated statements use. */
export const PRELUDE = `
let sum = 0;
const identity = (value) => value;
const readCount = (row) => row.count;
function addExtra(value) { value.extra = 1; }
let replaced = () => {};
const helpers = { replaced };
const replaceHelpers = () => { replaced = helpers.replaced = addExtra; };
`;

/** Statements that reach an object in the value of `expression`, and mutate it if `isWrite`. */
export function generateStatements(random, expression, type, isWrite, variableIndex = 0) {
  const [kind, ...rest] = type;
  const variable = `value${variableIndex}`;
  const expand = (template, innerType) => {
    const body = innerType && generateStatements(random, variable, innerType, isWrite, variableIndex + 1);
    // A suffix keeps the variables of nested templates apart.
    return template
      .replaceAll(/\b(box|alias|rest|get(?=\(\)| =|\))|use(?!\(\))|entry|left(?=,))\b/g, (name) =>
        name === "left" ? `left: left${variableIndex}` : name + variableIndex,
      )
      .replaceAll(/\$(?!\{)/g, () => expression)
      .replaceAll("@", variable)
      .replace("BODY", () => body);
  };
  if (variableIndex < 4 && random.chance(0.35))
    return expand(random.pick([...ALIAS, ...(KIND_ALIAS[kind] ?? [])]), type);
  if (rest.length > 0 && random.chance(0.8)) return expand(random.pick(DESCEND[kind]), rest);
  if (!isWrite) return expand(random.pick(READ[kind]));
  return `replaceHelpers(); ${expand(random.pick(random.chance(0.3) ? ANY_WRITE : WRITE[kind]))}`;
}
