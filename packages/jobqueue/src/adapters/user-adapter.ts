import { createRequire } from "node:module";
import { dirname, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";
import { invalidOption, line, messageOf } from "@tsworker/protocol";
import type { Adapter } from "./adapter.ts";

const REQUIRED = [
  "programs",
  "faults",
  "directivePrefix",
  "directives",
  "settingsOf",
  "jobIdExpression",
  "submit",
  "parseJobIds",
  "list",
  "cancel",
];

/** A user's adapter as it was when the cluster was made, so that editing the file leaves no job uncancelled. */
export interface AdapterModule {
  path: string;
  commonJs: string;
}

const loaded = new WeakMap<AdapterModule, Adapter>();

export function compileAdapterModule(given: unknown): AdapterModule {
  const text = line(given instanceof URL ? given.href : given, "adapter");
  const path = text.startsWith("file:") ? fileURLToPath(text) : resolve(text);
  const { buildSync } = createRequire(import.meta.url)("esbuild") as typeof import("esbuild");
  const meta = { url: pathToFileURL(path).href, dirname: dirname(path), filename: path };
  try {
    const { outputFiles } = buildSync({
      entryPoints: [path],
      bundle: true,
      packages: "external",
      format: "cjs",
      platform: "node",
      define: { "import.meta": JSON.stringify(meta) },
      write: false,
      logLevel: "silent",
    });
    return { path, commonJs: outputFiles[0]!.text };
  } catch (error) {
    throw invalidOption("adapter", path, messageOf(error));
  }
}

export function runAdapterModule(source: AdapterModule): Adapter {
  const known = loaded.get(source);
  if (known) return known;
  const { path, commonJs } = source;
  const module = { exports: {} as { default?: object } };
  const run = compileFunction(commonJs, ["module", "exports", "require", "__filename", "__dirname"], {
    filename: path,
  });
  run.call(undefined, module, module.exports, createRequire(path), path, dirname(path));
  const adapter = module.exports.default ?? module.exports;
  const missing = REQUIRED.filter((name) => !(name in adapter));
  if (missing.length > 0) throw invalidOption("adapter", path, `its default export lacks ${missing.join(", ")}`);
  loaded.set(source, adapter as Adapter);
  return adapter as Adapter;
}
