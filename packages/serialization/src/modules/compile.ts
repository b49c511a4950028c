import { createRequire } from "node:module";
import { messageOf } from "@tsworker/protocol";
import { Script } from "../analysis/script.ts";
import { COMMONJS_IMPORT_META } from "../closures/descriptors.ts";
import { SerializationError } from "../values/serialization-error.ts";
import type { Resolved } from "./resolve.ts";

/** Compiles a module that the script has not loaded, for a thread. */
export function compile({ id: path, isModule }: Resolved): Script {
  // Loaded only here, since most scripts have already loaded every module that their tasks use.
  const { buildSync } = createRequire(import.meta.url)("esbuild") as typeof import("esbuild");
  try {
    const { outputFiles, metafile } = buildSync({
      entryPoints: [path],
      format: isModule ? "esm" : "cjs",
      define: isModule ? {} : { "import.meta": COMMONJS_IMPORT_META },
      platform: "node",
      target: `node${process.versions.node}`,
      sourcemap: "inline",
      sourcesContent: false,
      outfile: `${path}.js`,
      metafile: true,
      write: false,
      logLevel: "silent",
    });
    const { text } = outputFiles![0]!;
    const wisModule = Object.values(metafile!.inputs)[0]!.format === "esm";
    return new Script(path, isModule || !wisModule ? text : `"use strict";${text}`, isModule);
  } catch (error) {
    throw new SerializationError(`${path} does not compile: ${messageOf(error)}`);
  }
}
