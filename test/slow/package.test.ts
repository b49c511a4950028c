import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import t from "tap";
import { addExamples, ANSWER, checkInstalled, install, packTarball, run } from "../support/install.ts";
import { writeFiles, withoutWaitNotices } from "../support/processes.ts";
import { ROOT, tempFolder } from "../support/setup.ts";

const FIXTURES = join(ROOT, "test/fixtures");
const TSC = join(ROOT, "node_modules/@typescript/native/bin/tsc");
const TSC_OPTIONS = {
  module: "nodenext",
  target: "es2022",
  strict: true,
  typeRoots: [join(ROOT, "node_modules/@types")],
  types: ["node"],
};

/** More builds of Node to run the loaders under. CI adds conda-forge's. */
const NODES = [process.execPath, ...(process.env.TSWORKER_TEST_NODES?.split(delimiter) ?? [])];

const tarball = await packTarball(t);
const installed = await install(t, tarball);
const tool = (name) => join(ROOT, "node_modules/.bin", name);

await t.test("installed from the tarball, the example runs from ESM and CommonJS", () => checkInstalled(installed));

await t.test("publint and arethetypeswrong find nothing wrong with the tarball", async () => {
  assert.match((await run(ROOT, tool("publint"), "--strict", tarball)).stdout, /All good/);
  assert.match((await run(ROOT, tool("attw"), tarball)).stdout, /No problems found/);
});

await t.test("installed by pnpm, which hides whatever a package does not declare, the example runs", async (t) => {
  const project = writeFiles(tempFolder(t), { "package.json": "{}" });
  await run(project, tool("pnpm"), "add", "--ignore-scripts", "--prefer-offline", tarball, "tsx@4");
  const tsx = join(project, "node_modules/.bin/tsx");
  assert.equal((await run(addExamples(project, "module"), tsx, "local.ts")).stdout, ANSWER);
});

await t.test("import and require reach one instance", async () => {
  const check = 'import("tsworker").then((esm) => console.log(esm.LocalCluster === require("tsworker").LocalCluster))';
  assert.equal((await run(installed, process.execPath, "--eval", check)).stdout, "true");
});

await t.test("a bundled script runs with the package external, and otherwise says to keep it so", async () => {
  const bundle = async (format, ...flags) => {
    const [entry, outfile] =
      format === "esm" ? ["module/local.ts", "bundle.mjs"] : ["commonjs/commonjs.cjs", "bundle.cjs"];
    const options = ["--bundle", "--platform=node", "--target=node26", `--format=${format}`, `--outfile=${outfile}`];
    await run(installed, "node_modules/.bin/esbuild", `examples-${entry}`, ...options, ...flags);
    return run(installed, process.execPath, outfile);
  };
  for (const format of ["esm", "cjs"]) {
    assert.equal((await bundle(format, "--external:tsworker")).stdout, ANSWER);
    await assert.rejects(bundle(format), /Error: Keep the package "tsworker" external/);
  }
});

await t.test("the types infer results and refuse wrong arguments, from ESM and CommonJS", async () => {
  const source = readFileSync(join(FIXTURES, "types.ts"), "utf8");
  const config = JSON.stringify({ compilerOptions: { ...TSC_OPTIONS, noEmit: true } });
  const files = { "esm/types.ts": source, "esm/package.json": '{ "type": "module" }', "commonjs.ts": source };
  const folder = writeFiles(join(installed, "types"), { ...files, "tsconfig.json": config });
  assert.equal((await run(folder, process.execPath, TSC)).stdout, "");
});

cpSync(join(FIXTURES, "packages"), join(installed, "node_modules"), { recursive: true });
cpSync(join(FIXTURES, "workspace"), join(installed, "sibling"), { recursive: true });
symlinkSync("../sibling", join(installed, "node_modules/sibling"));

const main = readFileSync(join(FIXTURES, "app/main.ts"), "utf8");
const lineOf = (source, text) => source.split("\n").findIndex((line) => line.includes(text)) + 1;
const STACK = `model.ts:${lineOf(readFileSync(join(FIXTURES, "app/lib/model.ts"), "utf8"), "throw new")} main.ts:${lineOf(main, "=> fail()")}`;

const LOADERS = [
  { name: "tsx, ESM", type: "module", has: ["esm", "enums", "aliases"], args: ["--import", "tsx", "main.ts"] },
  {
    name: "tsx, CommonJS",
    type: "commonjs",
    has: ["commonjs", "esm", "enums", "aliases"],
    args: ["--import", "tsx", "main.ts"],
  },
  { name: "tsc output, ESM", type: "module", has: ["esm", "enums"], args: ["out/main.js"], compiles: true },
  { name: "tsc output, CommonJS", type: "commonjs", has: ["commonjs", "enums"], args: ["out/main.js"], compiles: true },
  { name: "type stripping", type: "module", has: ["esm"], args: ["main.ts"] },
];

async function prepareApp({ name, type, has, compiles }) {
  const folder = join(installed, name.replace(/\W+/g, "-"));
  if (existsSync(folder)) return folder;
  cpSync(join(FIXTURES, "app"), folder, { recursive: true });
  const compilerOptions = {
    ...TSC_OPTIONS,
    outDir: "out",
    rootDir: ".",
    sourceMap: true,
    noCheck: true,
    resolveJsonModule: true,
    rewriteRelativeImportExtensions: true,
    paths: { "@/*": ["./lib/*"] },
  };
  writeFiles(folder, {
    "package.json": JSON.stringify({ type }),
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "main.ts": main.replace(/^.*; ?\/\/ (\w+)$|^enum.*\/\/ (\w+)$/gm, (line, ...[a, b]) =>
      has.includes(a ?? b) ? line : "",
    ),
  });
  if (compiles) await run(folder, process.execPath, TSC);
  return folder;
}

for (const node of NODES) {
  const version = execFileSync(node, ["--version"], { encoding: "utf8" }).trim();
  for (const loader of LOADERS) {
    await t.test(`every kind of function and import travels under ${loader.name} on Node ${version}`, async () => {
      const { stdout, stderr } = await run(await prepareApp(loader), node, ...loader.args);
      assert.deepEqual({ stdout, stderr: withoutWaitNotices(stderr) }, { stdout: STACK, stderr: "" });
    });
  }

  await t.test(`plain JavaScript works on Node ${version}, also from the command line`, async () => {
    const folder = writeFiles(join(installed, "plain"), {
      "lib.cjs": "module.exports = function add(a, b) { return a + b; };",
      "awaits.mjs":
        'import add from "./lib.cjs"; export const five = await Promise.resolve(add(2, 3)); export const get = () => five;',
      "main.cjs": `
        const { LocalCluster } = require("tsworker");
        const add = require("./lib.cjs");
        var ten = 10;
        function Old(n) { this.n = n; }
        Old.prototype.next = function () { return new Old(this.n + 1); };
        (async () => {
          const { get } = await import("./awaits.mjs");
          const client = await new LocalCluster({ cores: 1 }).client();
          console.log(await client.submit((old) => [add(ten, get()), require("node:path").sep, old.next()], new Old(1)));
        })();`,
    });
    for (const args of [["main.cjs"], ["--eval", readFileSync(join(folder, "main.cjs"), "utf8")]]) {
      assert.equal((await run(folder, node, ...args)).stdout, "[ 15, '/', Old { n: 2 } ]");
    }
  });
}
