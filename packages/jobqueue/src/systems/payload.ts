import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { getPackageCopyPath, readPackage, writePackage } from "@tsworker/serialization";
import { payloadOf } from "../job-request.ts";
import type { ClusterSpec } from "../spec.ts";

/** It compiles the user's files, of which such a job has none, and is larger than all the rest. */
const LEFT_OUT = "esbuild";

/** Puts this package with its dependencies, and Node if that is asked for, where the batch system copies them from. */
export async function writePayload(spec: ClusterSpec): Promise<void> {
  const { archive, node } = payloadOf(spec);
  const folder = mkdtempSync(join(tmpdir(), "tsworker-"));
  try {
    const own = readPackage(dirname(import.meta.dirname), ["package.json", "dist"]);
    const roots = new Set([own.root]);
    for (const root of roots) {
      const contents = root === own.root ? own : readPackage(root);
      writePackage(join(folder, ".tsworker/packages"), contents);
      for (const [name, place] of contents.dependencies) if (name !== LEFT_OUT) roots.add(place.root);
    }
    symlinkSync(getPackageCopyPath("packages", own), join(folder, ".tsworker/worker"));
    const { execa } = await import("execa");
    await execa("tar", ["-czf", join(spec.runDirectory, archive), ".tsworker"], { cwd: folder });
  } finally {
    rmSync(folder, { recursive: true });
  }
  if (spec.options.transferNode) symlinkSync(process.execPath, join(spec.runDirectory, node));
}
