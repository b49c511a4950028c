import { existsSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";

export interface InstalledPackage {
  root: string;
  name: string;
  /** As in `name@1.2.3`. */
  release: string;
  /** Those that are installed, each by the name under which it is asked for. */
  dependencies: [name: string, root: string][];
  peerNames: string[];
  hasManifest: boolean;
}

type Manifest = { name?: string; version?: string } & Partial<
  Record<"dependencies" | "optionalDependencies" | "peerDependencies", object>
>;

const installed = new Map<string, InstalledPackage>();

/** The directory of the npm package that a file is in, if it is in one. */
export function getPackageRoot(path: string): string | undefined {
  return /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0];
}

/** A package, followed by all that it depends on and that is installed. */
export function listPackageTree(root: string, readInfo = readPackageInfo): InstalledPackage[] {
  const packages = new Map([[root, readInfo(root)]]);
  for (const { dependencies } of packages.values())
    for (const [, dependencyRoot] of dependencies) packages.getOrInsertComputed(dependencyRoot, readInfo);
  return [...packages.values()];
}

/** Read once, since a later upgrade does not change what this thread has loaded. */
export function readPackageInfo(root: string): InstalledPackage {
  return installed.getOrInsertComputed(root, readCurrentPackageInfo);
}

export function readCurrentPackageInfo(root: string): InstalledPackage {
  const manifest = readManifest(root);
  const { name = basename(root), dependencies, optionalDependencies, peerDependencies } = manifest ?? {};
  // A package's `exports` may hide its manifest from `resolve`.
  const directories = createRequire(join(root, "package.json")).resolve.paths("any-package")!;
  const resolved = Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies }).flatMap(
    (dependency): [string, string][] => {
      const directory = directories.map((parent) => join(parent, dependency)).find(existsSync);
      return directory === undefined ? [] : [[dependency, realpathSync(directory)]];
    },
  );
  return {
    root,
    name,
    release: formatRelease(root, manifest),
    hasManifest: manifest !== undefined,
    dependencies: resolved,
    peerNames: Object.keys(peerDependencies ?? {}),
  };
}

export function readCurrentRelease(root: string): string {
  return formatRelease(root, readManifest(root));
}

function readManifest(root: string): Manifest | undefined {
  const file = join(root, "package.json");
  return existsSync(file) ? (JSON.parse(new TextDecoder().decode(readFileSync(file))) as Manifest) : undefined;
}

function formatRelease(root: string, { name = basename(root), version = "" }: Manifest = {}): string {
  return `${name}@${version}`;
}
