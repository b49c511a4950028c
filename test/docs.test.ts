import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import * as api from "tsworker";
import ts from "typescript";
import { project } from "./support/processes.ts";
import { ROOT } from "./support/setup.ts";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const pages = [
  ...readdirSync(ROOT),
  ...readdirSync(join(ROOT, "docs"), { recursive: true }).map((name) => `docs/${name}`),
].filter((name) => name.endsWith(".md"));

t.test("the code in the manual compiles against the package's types", async (t) => {
  const exported = Object.keys(api).map((name) => `declare const ${name}: typeof import("tsworker").${name};`);
  const files = { "context.d.ts": exported.join("\n") + read("test/fixtures/docs/context.d.ts") };
  for (const page of pages)
    for (const [index, [, code]] of [...read(page).matchAll(/^```ts\n(.*?)^```/gms)].entries())
      files[`${page.replaceAll("/", "-")}-${index + 1}.mts`] = code;
  assert.ok(Object.keys(files).length > 20);
  const folder = project(t, {
    ...files,
    "model.ts": read("examples/model.ts") + read("test/fixtures/docs/model-state.ts"),
    "package.json": '{ "type": "module" }',
  });
  const { options } = ts.convertCompilerOptionsFromJson(JSON.parse(read("tsconfig.json")).compilerOptions, folder);
  const program = ts.createProgram(
    Object.keys(files).map((name) => join(folder, name)),
    { ...options, typeRoots: [join(ROOT, "node_modules/@types")] },
  );
  assert.equal(ts.formatDiagnostics(ts.getPreEmitDiagnostics(program), ts.createCompilerHost(options)), "");
});

t.test("every link leads to a file, and to a heading in it", async () => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      const hasAnchor = () =>
        [...read(target).matchAll(/^#+ (.*)/gm)].some(([, heading]) => anchorOf(heading) === anchor);
      return existsSync(join(ROOT, target)) && (!anchor || hasAnchor()) ? [] : `${page}: ${link}`;
    }),
  );
  assert.deepEqual(broken, []);
});

t.test("every public name has a comment that editors show", async () => {
  const file = join(ROOT, "dist/index.d.cts");
  const program = ts.createProgram([file], { noLib: true, types: [] });
  const checker = program.getTypeChecker();
  const bare = checker
    .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))
    .filter((symbol) => checker.getAliasedSymbol(symbol).getDocumentationComment(checker).length === 0);
  assert.deepEqual(
    bare.map(({ name }) => name),
    [],
  );
});
