/** Generates, compiles and links small in-memory projects, for the tests of `findPossibleWrites`. */
import vm from "node:vm";
import { Script } from "@tsworker/serialization";
import { transformSync } from "esbuild";
import typescript from "typescript";
import { generateData, generateStatements, PRELUDE } from "./mutation-programs.ts";

export const FORMATS = ["esm", "tsx", "tsc"];

/** Any format but "tsx" and "tsc" leaves the sources as they are. */
export function compileProject(sources, format) {
  const compile = (source) => {
    if (format === "tsx") return transformSync(source, { format: "cjs", platform: "node", keepNames: true }).code;
    const compilerOptions = { module: "commonjs", target: "esnext", esModuleInterop: true };
    return format === "tsc" ? typescript.transpileModule(source, { compilerOptions }).outputText : source;
  };
  return Object.fromEntries(Object.entries(sources).map(([name, source]) => [name, compile(source)]));
}

export function createProgram(sources, isModule) {
  const scripts = Object.entries(sources).map(([name, source]) => new Script(`/project/${name}`, source, isModule));
  return { scripts, resolve: (specifier) => scripts.find(({ path }) => path === `/project${specifier.slice(1)}`) };
}

/** Returns the `require` function of a CommonJS project. */
export function loadProject(sources) {
  const modules = new Map();
  const require = (specifier) => {
    if (!modules.has(specifier)) {
      const module = { exports: {} };
      modules.set(specifier, module);
      const load = vm.compileFunction(sources[specifier.slice(2)], ["exports", "require", "module"]);
      load.call(module.exports, module.exports, require, module);
    }
    return modules.get(specifier).exports;
  };
  return require;
}

// Each is the module "index", then the import of "main", then the expression in "main" for the export NAME.
const LINKS = [
  ["", "import { NAME } from './data';", "NAME"],
  ["", "import * as data from './data';", "data.NAME"],
  ["", "import * as data from './data'; const { NAME: local } = data;", "local"],
  ["export * from './data';", "import { NAME } from './index';", "NAME"],
  ["export * as data from './data';", "import { data } from './index';", "data.NAME"],
  ["export { NAME as renamed } from './data';", "import { renamed } from './index';", "renamed"],
  ["import { NAME } from './data'; export default NAME;", "import local from './index';", "local"],
  ["import { NAME } from './data'; export default { NAME };", "import local from './index';", "local.NAME"],
  ["import { NAME } from './data'; export const get = () => NAME;", "import { get } from './index';", "get()"],
  ["import { NAME } from './data'; export default function () { return NAME; }", "import get from './index';", "get()"],
];

// Ways in which `table` shares the elements of the array `other`, or the whole of any `other`.
const ARRAY_COPIES = [
  "export const table = [...other];",
  "export const table = other.slice().reverse();",
  "export const table = other.filter(() => true).map((item) => item);",
  "export const table = Array.from(other);",
  "export const table = [other[0], other.at(1)];",
  "const [first] = other; export const table = [first];",
  "export const table = []; for (const item of other) table.push(item);",
  "export const table = []; other.forEach((item, index) => { table[index] = item; });",
  "export const table = []; [table[0]] = other;",
  "export const table = []; Object.assign(table, other);",
  "const staged = []; staged.push(...other); export const table = [].concat(staged);",
  "const byIndex = new Map(other.map((item, index) => [index, item])); export const table = [...byIndex.values()];",
];
const ALIASES = [
  "export const table = other;",
  "const holder = { other }; export const table = holder.other;",
  "const holder = {}; holder.inner = other; export const { inner: table } = holder;",
  "function choose(value = other) { return value; } export const table = choose();",
  "export let table; table = other;",
];

/** The module "data" exports `table`. `run` of "main" reads or mutates it, directly or through the variable `other`. */
export function generateProject(random, type, isWrite) {
  const hasSource = random.chance(0.5);
  const name = hasSource && random.chance(0.7) ? "other" : "table";
  const copy = random.pick(type[0] === "array" ? ARRAY_COPIES : ALIASES);
  const data = `export const ${hasSource ? "other" : "table"} = ${generateData(type)}; ${hasSource ? copy : ""}`;
  const [index, imports, expression] = random.pick(LINKS).map((source) => source.replaceAll("NAME", name));
  const isInHelper = random.chance(0.3);
  const statements = generateStatements(random, "input", type, isWrite);
  const use = `${PRELUDE} export function use(input) { ${statements} }`;
  const main = `${imports} ${isInHelper ? "import { use } from './helper';" : use}
    export function run() { use(${expression}); }`;
  return { data, index, main, helper: isInHelper ? use : "" };
}
