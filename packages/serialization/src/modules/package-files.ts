import { hash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { listPackageTree, readPackageInfo } from "./installed-packages.ts";

/** Where a copy of a package goes: `<directory>/node_modules/<name>`, beside links to its dependencies. */
export interface PackageLocation {
  root: string;
  directory: string;
  name: string;
}

/** An installed package, for a host that cannot see it. */
export interface PackageFiles extends PackageLocation {
  files: [path: string, mode: number, bytes: Uint8Array][];
  /** By the name under which it asks for each. */
  dependencies: [name: string, location: PackageLocation][];
}

/** Node never loads these, and they are most of many a package. */
const UNUSED = /\.(d\.[cm]?ts|[cm]?[jt]s\.map)$/;

/** With `entries`, only those files and folders of it. */
export function readPackage(root: string, entries = readdirSync(root)): PackageFiles {
  const dependencies: PackageFiles["dependencies"] = readPackageInfo(root).dependencies.map(([name, other]) => [
    name,
    getPackageLocation(other),
  ]);
  const files: PackageFiles["files"] = [];
  const paths = entries.filter((entry) => entry !== "node_modules" && entry !== ".git");
  for (const path of paths) {
    const stats = statSync(join(root, path), { throwIfNoEntry: false });
    if (stats?.isDirectory()) paths.push(...readdirSync(join(root, path)).map((entry) => join(path, entry)));
    else if (stats?.isFile() && !UNUSED.test(path)) files.push([path, stats.mode, readFileSync(join(root, path))]);
  }
  return { ...getPackageLocation(root), files, dependencies };
}

export function getPackageCopyPath(store: string, { directory, name }: PackageLocation): string {
  return join(store, directory, "node_modules", name);
}

/** Several threads may do this at once, and none sees half a package. */
export function writePackage(store: string, contents: PackageFiles): void {
  const target = join(store, contents.directory);
  if (existsSync(target)) return;
  mkdirSync(store, { recursive: true });
  const temporaryPath = mkdtempSync(join(store, "draft-"));
  const make = (path: string): string => {
    mkdirSync(dirname(join(temporaryPath, "node_modules", path)), { recursive: true });
    return join(temporaryPath, "node_modules", path);
  };
  try {
    for (const [path, mode, bytes] of contents.files) writeFileSync(make(join(contents.name, path)), bytes, { mode });
    for (const [name, location] of contents.dependencies) {
      const link = make(name === contents.name ? join(name, "node_modules", name) : name);
      symlinkSync(relative(dirname(link), getPackageCopyPath(store, location)), link);
    }
    renameSync(temporaryPath, target);
  } catch (error) {
    rmSync(temporaryPath, { recursive: true });
    if (!existsSync(target)) throw error;
  }
}

function getPackageLocation(root: string): PackageLocation {
  // A copy links to the copies of its dependencies, so their versions identify it too.
  const releases = listPackageTree(root).map(({ release }) => release);
  return {
    root,
    name: readPackageInfo(root).name,
    directory: hash("sha256", `${root} ${releases.join()}`).slice(0, 16),
  };
}
