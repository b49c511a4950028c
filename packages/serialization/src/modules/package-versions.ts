import { readFileSync, statSync } from "node:fs";
import { registerHooks } from "node:module";
import { hostname } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { TsworkerError } from "@tsworker/protocol";
import { getScriptSource } from "../analysis/inspector.ts";
import { listLoadedFiles } from "../package-config/loaded-modules.ts";
import {
  getPackageRoot,
  listPackageTree,
  readCurrentPackageInfo,
  readCurrentRelease,
  readPackageInfo,
} from "./installed-packages.ts";

/** A package as the script loaded it. */
export interface PackageVersion {
  root: string;
  name: string;
  release: string;
  /** It was replaced on disk after the script loaded it, so `release` may already be the newer one. */
  isReplaced: boolean;
}

/** In a worker thread, by package root: what the latest script expects, and what the thread has loaded. */
const expectedReleases = new Map<string, string>();
const loadedReleases = new Map<string, string>();
let isHookRegistered = false;

/** In the script: the package at `root`, and all that it depends on. */
export function listPackageVersions(root: string): PackageVersion[] {
  return listPackageTree(root).map(({ root, name, release }) => ({
    root,
    name,
    release,
    isReplaced: isReplaced(root),
  }));
}

/** Throws if one of `versions` is no longer the code that the script runs. */
export function assertNotReplaced(versions: PackageVersion[]): void {
  const replaced = versions.find(({ isReplaced }) => isReplaced);
  if (!replaced) return;
  throw new TsworkerError(
    "CAPTURE_CHANGED",
    `The package ${replaced.name} was reinstalled after the script loaded it, so workers would run another version (${replaced.root}). Run the script again.`,
  );
}

/** In a worker thread: throws unless loading `versions[0]` gives those versions, and checks each later load too. */
export function requirePackageVersions(versions: PackageVersion[]): void {
  watchPackageLoads();
  for (const { root, release } of versions) {
    const loaded = loadedReleases.get(root) ?? release;
    if (loaded === release) continue;
    throw new TsworkerError(
      "CAPTURE_CHANGED",
      `The script loaded ${release}, but this worker has already loaded ${loaded} from ${root}, and cannot unload it. Restart the cluster's workers.`,
    );
  }
  // A dependency may resolve to another directory than it did in the script, so the tree is resolved again.
  for (const actual of listPackageTree(versions[0]!.root, readCurrentPackageInfo)) {
    const sameRoot = versions.filter(({ root }) => root === actual.root);
    const candidates = sameRoot.length > 0 ? sameRoot : versions.filter(({ name }) => name === actual.name);
    // A package that is absent fails when it is imported, and an optional dependency may be absent in the script.
    if (!actual.hasManifest || candidates.length === 0) continue;
    if (!candidates.some(({ release }) => release === actual.release))
      throw createDiskMismatchError(candidates[0]!.release, actual.release, actual.root);
    expectedReleases.set(actual.root, actual.release);
  }
}

/** A task may import a package, or a package one of its own files, long after the first check. */
function watchPackageLoads(): void {
  if (isHookRegistered) return;
  isHookRegistered = true;
  const verifiedUrls = new Set<string>();
  registerHooks({
    resolve(specifier, context, nextResolve) {
      const resolved = nextResolve(specifier, context);
      const { url } = resolved;
      const root = !verifiedUrls.has(url) && url.startsWith("file:") && getPackageRoot(fileURLToPath(url));
      if (!root) return resolved;
      const release = readCurrentRelease(root);
      const expected = expectedReleases.get(root) ?? release;
      if (release !== expected) throw createDiskMismatchError(expected, release, root);
      loadedReleases.getOrInsert(root, release);
      verifiedUrls.add(url);
      return resolved;
    },
  });
}

function createDiskMismatchError(expected: string, actual: string, root: string): TsworkerError {
  return new TsworkerError(
    "CAPTURE_CHANGED",
    `The script loaded ${expected}, but the worker on ${hostname()} finds ${actual} in ${root}. Install the same version there, or run the script again if the package was upgraded.`,
  );
}

/** Node does not record which version it loaded, so the loaded sources of a package newer than this process are compared. */
function isReplaced(root: string): boolean {
  const isNew = (path: string): boolean =>
    (statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? 0) > performance.timeOrigin;
  if (!isNew(root) && !isNew(join(root, "package.json"))) return false;
  const { name, release } = readPackageInfo(root);
  if (readCurrentRelease(root) !== release) return true;
  const files = [...listLoadedFiles()];
  const ownFiles = files.filter(([path]) => getPackageRoot(path) === root);
  // pnpm installs each version in a directory of its own, and changes a link.
  if (ownFiles.length === 0)
    return root.includes("/.pnpm/") && files.some(([path]) => getPackageRoot(path)?.endsWith(`/node_modules/${name}`));
  return ownFiles.some(([path, scripts]) => !scripts.some((script) => isSourceOnDisk(getScriptSource(script), path)));
}

function isSourceOnDisk(source: string, path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  // A loader such as tsx compiles some packages, and then only the file's change time is left to compare.
  const isCompiled = source.includes("\n//# sourceMappingURL=data:");
  if (!stats) return false;
  return (isCompiled && stats.ctimeMs < performance.timeOrigin) || readFileSync(path, "utf8").trim() === source.trim();
}
