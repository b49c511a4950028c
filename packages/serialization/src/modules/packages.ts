import { getPackageRoot } from "./installed-packages.ts";
import { getPackageCopyPath, readPackage, writePackage } from "./package-files.ts";
import { assertNotReplaced, listPackageVersions, requirePackageVersions } from "./package-versions.ts";
import type { PackageArtifact, CodeArtifact } from "../closures/descriptors.ts";

/** The packages that a script's code imports, where workers cannot see the script's files. */
export class Packages {
  /** Set in a script that has such a cluster. Otherwise a package's artifact only names it. */
  static areUploaded = false;
  /** Set by the job script of such a cluster. */
  private readonly store = process.env.TSWORKER_PACKAGES;
  private readonly copies = new Map<string, string>();
  private readonly originals = new Map<string, string>();

  /** An artifact as it is sent. Its dependencies are passed to `add`. */
  filled(artifact: CodeArtifact & PackageArtifact, add: (root: string) => string): CodeArtifact {
    const versions = listPackageVersions(artifact.root);
    if (!Packages.areUploaded) return { ...artifact, versions };
    const contents = readPackage(artifact.root);
    return { ...artifact, versions, contents, needs: contents.dependencies.map(([, { root }]) => add(root)) };
  }

  /** Makes sure that a fetched package is on this host's disk in the sender's version, and returns its artifact without the files. */
  installed(
    { contents, versions, ...artifact }: CodeArtifact & PackageArtifact,
    isClientProcess: boolean,
  ): CodeArtifact {
    if (isClientProcess) return artifact;
    assertNotReplaced(versions!);
    if (!contents || !this.store) {
      requirePackageVersions(versions!);
      return artifact;
    }
    writePackage(this.store, contents);
    const copy = getPackageCopyPath(this.store, contents);
    this.copies.set(artifact.root, copy);
    this.originals.set(copy, artifact.root);
    return artifact;
  }

  /** Where a file of the script's host is on this one. */
  toWorkerPath(path: string): string {
    const root = getPackageRoot(path);
    const copy = root && this.copies.get(root);
    return copy ? copy + path.slice(root.length) : path;
  }

  toClientPath(path: string): string {
    const copy = getPackageRoot(path);
    const root = copy && this.originals.get(copy);
    return root ? root + path.slice(copy.length) : path;
  }
}
