import { readFileSync } from "node:fs";
import type { ModuleRef } from "../closures/descriptors.ts";
import { classifyFile } from "../modules/classify.ts";
import { computeHash, type CodeRegistry } from "../modules/code-registry.ts";
import { listPackageTree, readPackageInfo } from "../modules/installed-packages.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import { isEntryScript } from "../modules/resolve.ts";
import { createProbes } from "./create-probes.ts";
import { getTopLevelOffsets } from "./execution-progress.ts";
import { watchModuleLoads } from "./loaded-modules.ts";
import { PACKAGE_CONFIG_PREFIX, StepReader, type PackageConfig, type Probe, type Snapshot } from "./probes.ts";
import { ProjectScan, type PackageStatement } from "./project-scan.ts";
import { getReplLineCount } from "./repl-input.ts";
import { hasCallbackInputs, listDifferences, takeSnapshot } from "./snapshot.ts";

/** The packages and project modules that some code can reach. Equal reaches are one object. */
export interface PackageReach {
  roots: string[];
  modulePaths: string[];
}

interface ReachConfig {
  imports: Map<string, ModuleRef>;
  probes: { probe: Probe; exports: unknown }[];
  /** The statements that the script may still run. Once there is none, `latest` stays valid. */
  pending: PackageStatement[];
  latest?: { expectations: PackageConfig["expectations"]; key: string; readsVariables: boolean };
}

const trackers = new WeakMap<CodeRegistry, PackageConfigTracker>();

export function getConfigTracker(registry: CodeRegistry): PackageConfigTracker {
  return trackers.getOrInsertComputed(registry, () => new PackageConfigTracker(registry));
}

/** Records how the script has configured the packages that its tasks can reach. */
export class PackageConfigTracker {
  private readonly registry: CodeRegistry;
  private readonly scan = new ProjectScan();
  private readonly reachByArtifacts = new Map<string, PackageReach | undefined>();
  private readonly reaches = new Map<string, PackageReach>();
  private readonly configs = new Map<PackageReach, ReachConfig | undefined>();
  private readonly probesByStatement = new Map<PackageStatement, Probe[]>();
  /** By probe id. The first snapshot, or undefined once a later one has differed. */
  private readonly firstSnapshots = new Map<string, Snapshot | undefined>();
  /** Undefined until a task reaches a package, and again after the script loads a module. */
  private statements: PackageStatement[] | undefined;
  private isWatching = false;
  private replLineCount = 0;

  constructor(registry: CodeRegistry) {
    this.registry = registry;
  }

  /** Undefined if code that needs `artifactKeys` reaches no package. */
  getReach(artifactKeys: Set<string>): PackageReach | undefined {
    if (artifactKeys.size === 0) return undefined;
    const keys = [...artifactKeys].filter((key) => !key.startsWith("source-map:"));
    if (keys.length === 0) return undefined;
    return this.reachByArtifacts.getOrInsertComputed(keys.sort().join("\n"), () => this.computeReach(keys));
  }

  /** Adds the present configuration of the packages in `reach` to the registry, and returns its key if there is any. */
  captureConfig(reach: PackageReach): string | undefined {
    if (!this.statements || this.replLineCount !== getReplLineCount()) this.scanProject();
    let config = this.configs.get(reach);
    if (!config && !this.configs.has(reach)) {
      const statements = this.statements!.filter(({ statement }) => !statement.isInSetup);
      this.configs.set(reach, (config = this.createConfig(reach, statements)));
    }
    return config && this.updateConfig(config);
  }

  /** As `captureConfig`, with probes for the statements inside setup functions too. */
  captureSetupConfig(reach: PackageReach): string | undefined {
    if (!this.statements || this.replLineCount !== getReplLineCount()) this.scanProject();
    const config = this.createConfig(reach, this.statements!);
    return config && this.updateConfig(config);
  }

  private updateConfig(config: ReachConfig): string {
    if (config.latest?.readsVariables === false && config.pending.length === 0) return config.latest.key;
    if (config.pending.every(({ statement }) => statement.finalOffset !== undefined)) {
      const offsets = getTopLevelOffsets();
      config.pending = config.pending.filter(
        ({ file, statement }) => (offsets.get(file) ?? 0) < statement.finalOffset!,
      );
    }

    const reader = new StepReader();
    const expectations = config.probes.map(({ probe, exports }) => {
      const snapshot = takeSnapshot(probe, exports, reader);
      const first = this.firstSnapshots.getOrInsert(probe.id, snapshot);
      const hasChanged = !first || listDifferences(first, snapshot).length > 0;
      if (hasChanged) this.firstSnapshots.set(probe.id, undefined);
      return { probe, snapshot, hasChanged };
    });
    const isUnchanged = config.latest?.expectations.every(
      ({ snapshot, hasChanged }, index) =>
        hasChanged === expectations[index]!.hasChanged &&
        listDifferences(snapshot, expectations[index]!.snapshot).length === 0,
    );
    if (!isUnchanged) {
      const content = { imports: [...config.imports.values()], expectations };
      config.latest = {
        expectations,
        readsVariables: expectations.some(({ snapshot }) => hasCallbackInputs(snapshot)),
        key: addPackageConfig(this.registry, content, [...config.imports.keys()]),
      };
    }
    return config.latest!.key;
  }

  private computeReach(artifactKeys: string[]): PackageReach | undefined {
    const reach: PackageReach = { roots: [], modulePaths: [] };
    for (const artifact of this.registry.listReachable(artifactKeys)) {
      if (artifact.kind === "package") reach.roots.push(artifact.root);
      if (artifact.kind !== "module" || artifact.format === "json") continue;
      reach.modulePaths.push(artifact.path);
      if (this.scan.hasFile(artifact.path)) continue;
      this.scan.addFile(artifact.path, artifact.source, artifact.format === "module");
      this.statements = undefined;
    }
    return reach.roots.length > 0 ? this.reaches.getOrInsert(JSON.stringify(reach), reach) : undefined;
  }

  private scanProject(): void {
    if (!this.isWatching) watchModuleLoads(() => (this.statements = undefined));
    this.isWatching = true;
    this.replLineCount = getReplLineCount();
    this.statements = this.scan.listStatements();
    this.configs.clear();
    this.probesByStatement.clear();
  }

  private createConfig({ roots, modulePaths }: PackageReach, statements: PackageStatement[]): ReachConfig | undefined {
    if (statements.length === 0) return undefined;
    const reachedRoots = new Set(roots.flatMap((root) => listPackageTree(root)).map(({ root }) => root));
    const imports: ReachConfig["imports"] = new Map();
    const probes = new Map<string, ReachConfig["probes"][number]>();
    const reader = new StepReader();
    const pending: PackageStatement[] = [];
    for (const found of statements) {
      const { file, statement, module } = found;
      if (!reachedRoots.has(module.root) && !isPluginOf(found, roots)) continue;
      const moduleRef = { id: module.path, via: module.via, artifactKey: this.registry.addPackage(module.root) };
      if (statement.kind === "import") imports.set(module.name, moduleRef);
      const created = this.probesByStatement.getOrInsertComputed(found, () => createProbes(found, moduleRef, reader));
      for (const probe of created) {
        const entry = probes.getOrInsert(probe.id, { probe: { ...probe, statements: [] }, exports: module.exports });
        const [info] = probe.statements;
        entry.probe.statements.push(info!);
      }
      const isTopLevel = statement.finalOffset !== undefined;
      if (created.length > 0 && !(isTopLevel && this.scan.isEvaluated(file))) pending.push(found);
      // A task may import this module only while it runs, which is after the comparison.
      const via = this.scan.getImportKind(file);
      if (created.length === 0 || !isTopLevel || !via || !modulePaths.includes(file)) continue;
      const fileRef =
        isEntryScript(file) || classifyFile(file) === "entry"
          ? undefined
          : resolveModuleRef(this.registry, { specifier: file, via }, file);
      if (fileRef) imports.set(computeHash(this.registry.get(fileRef.artifactKey!, "module").source), fileRef);
    }
    return imports.size + probes.size > 0 ? { imports, pending, probes: [...probes.values()] } : undefined;
  }
}

/** True if the statement's package extends one of `roots`, as a peer dependency or as a side-effect import. */
function isPluginOf({ statement, module }: PackageStatement, roots: string[]): boolean {
  const { peerNames, dependencies } = readPackageInfo(module.root);
  return roots.some((root) => {
    const { name } = readPackageInfo(root);
    if (peerNames.includes(name)) return true;
    if (statement.kind !== "import") return false;
    if (dependencies.some(([, dependencyRoot]) => dependencyRoot === root)) return true;
    return new RegExp(`\\b(from|import|require)\\s*\\(?["']${RegExp.escape(name)}["'/]`).test(
      readFileSync(module.path, "utf8"),
    );
  });
}

/** The part of a config's key that belongs in a checkpoint key. It depends on no absolute path and no statement's text. */
export function getConfigDigest(key: string): string {
  return key.slice(PACKAGE_CONFIG_PREFIX.length, key.lastIndexOf(":"));
}

/** `importNames` identify `config.imports` without their paths. */
export function addPackageConfig(registry: CodeRegistry, config: PackageConfig, importNames: string[]): string {
  const { imports, expectations } = config;
  const state = expectations.map(({ probe, snapshot, hasChanged }) => JSON.stringify([probe.id, snapshot, hasChanged]));
  const serializedValue = JSON.stringify(config);
  const key = `${PACKAGE_CONFIG_PREFIX}${computeHash(JSON.stringify([importNames, state.sort()]))}:${computeHash(serializedValue).slice(0, 12)}`;
  const needs = [...imports, ...expectations.map(({ probe }) => probe.module)].flatMap(
    ({ artifactKey }) => artifactKey ?? [],
  );
  if (!registry.has(key)) registry.set(key, { kind: "value", serializedValue, needs: [...new Set(needs)] });
  return key;
}
