// Makes dist/: one bundle for the package and for each kind of process, the pages, and one file of types.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { build } from "esbuild";
import { rollup } from "rollup";
import { dts } from "rollup-plugin-dts";

const CLI = "packages/cli/src";
const { dependencies } = JSON.parse(readFileSync("package.json", "utf8")) as { dependencies: Record<string, string> };

rmSync("dist", { recursive: true, force: true });

// CommonJS, because every loader can reach it both ways, and so `import` and `require` share one instance.
await build({
  entryPoints: [`${CLI}/index.ts`, `${CLI}/entries/*.ts`],
  entryNames: "[name]",
  outdir: "dist",
  outExtension: { ".js": ".cjs" },
  bundle: true,
  format: "cjs",
  platform: "node",
  target: "node26",
  external: Object.keys(dependencies),
  define: { "import.meta.dirname": "__dirname", "import.meta.filename": "__filename", "import.meta.url": "__filename" },
});
await build({
  entryPoints: ["live.ts", "report.ts", "style.css"].map((name) => `packages/dashboard/pages/${name}`),
  outdir: "dist/pages",
  bundle: true,
  minify: true,
  target: ["chrome100", "firefox100", "safari16"],
  banner: { js: `/*! Includes uPlot.\n${readFileSync("node_modules/uplot/LICENSE", "utf8")}*/` },
});
const names = Object.keys(createRequire(import.meta.url)("../dist/index.cjs") as object);
writeFileSync("dist/index.mjs", `import api from "./index.cjs";\n\nexport const { ${names.join(", ")} } = api;\n`);

const types = await rollup({
  input: `${CLI}/api.ts`,
  external: /^node:/,
  plugins: [
    dts({
      compilerOptions: {
        stripInternal: true,
        baseUrl: ".",
        paths: {
          "@tsworker/serialization/values": ["packages/serialization/src/values/index.ts"],
          "@tsworker/*": ["packages/*/src/index.ts"],
        },
      },
    }),
  ],
  treeshake: { moduleSideEffects: false },
});
await types.write({ file: "dist/index.d.cts", banner: '/// <reference lib="esnext.disposable" />' });
writeFileSync("dist/index.d.mts", 'export * from "./index.cjs";\n');
