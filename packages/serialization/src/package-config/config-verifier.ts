import { relative } from "node:path";
import { TsworkerError } from "@tsworker/protocol";
import type { CodeSource } from "../closures/deserializer.ts";
import type { ModuleRef } from "../closures/descriptors.ts";
import { addPackageConfig } from "./config-tracker.ts";
import { removeImportPrefixes } from "./find-statements.ts";
import { PACKAGE_CONFIG_PREFIX, StepReader, type PackageConfig, type Probe, type Snapshot } from "./probes.ts";
import { formatToken, listDifferences, takeSnapshot } from "./snapshot.ts";

const MAX_LISTED_STATEMENTS = 4;

/** The latest change that this thread made at one path under a probe, and the token before the first. */
type Change = { token: string | undefined; initialToken: string | undefined } & ChangeSource;

type ChangeSource = { source: "setup"; rerun: () => Promise<void> } | { source: "task"; functionKey: string };

interface ProbeHistory {
  probe: Probe;
  snapshot: Snapshot;
  changes: Map<string, Change>;
  /** The task that has run since `snapshot` was taken. */
  functionKey: string | undefined;
}

/** The task that is about to run. */
export interface VerifiedTask {
  functionKey: string;
  getSource(): string;
}

/** Compares the packages in a worker thread with the configuration that the script recorded. */
export class PackageConfigVerifier {
  private readonly source: CodeSource;
  private readonly configs = new Map<string, PackageConfig>();
  private readonly histories = new Map<string, ProbeHistory>();

  /** By config key, the function whose next task needs no comparison, since no task can run a statement of that config. */
  private readonly verifiedFunctions = new Map<string, string>();

  constructor(source: CodeSource) {
    this.source = source;
  }

  /** Loads what `verifyConfig` needs. Returns a promise only if it has to wait. */
  loadConfig(key: string): Promise<unknown> | undefined {
    return this.configs.has(key) ? undefined : this.fetchConfig(key);
  }

  /** Runs a setup function whose artifact has `needs`, and records what it changes in the packages that it reaches. */
  async runSetup(needs: string[], setup: () => unknown): Promise<void> {
    const key = needs.find((artifact) => artifact.startsWith(PACKAGE_CONFIG_PREFIX));
    if (key === undefined) return void (await setup());
    await this.loadConfig(key);
    const probes = this.configs.get(key)!.expectations.map(({ probe }) => probe);
    const rerun = async (): Promise<void> => {
      const histories = probes.map((probe) => this.updateHistory(probe, new StepReader()));
      await setup();
      this.verifiedFunctions.clear();
      for (const history of histories) {
        // After a task has made the same change, the setup's statement changes nothing.
        if (containsStatement(String(setup), history.probe))
          for (const [path, change] of history.changes)
            history.changes.set(path, { ...change, source: "setup", rerun });
        recordChanges(history, this.readProbe(history.probe, new StepReader()), { source: "setup", rerun });
      }
    };
    await rerun();
  }

  /** Throws `CAPTURE_CHANGED` unless `task` would see the configuration under `key`. Call after `loadConfig`. */
  verifyConfig(key: string, task: VerifiedTask): void {
    if (this.verifiedFunctions.get(key) === task.functionKey) return;
    const reader = new StepReader();
    const { expectations } = this.configs.get(key)!;
    const histories = expectations.map(({ probe }) => this.updateHistory(probe, reader));
    expectations.forEach(({ probe, snapshot: expected, hasChanged }, index) => {
      const { snapshot, changes } = histories[index]!;
      for (const path of listDifferences(expected, snapshot)) {
        const recorded = changes.get(path);
        const change = recorded?.token === snapshot[path] ? recorded : undefined;
        // The script has the default, so the setup's value is the worker's own.
        if (change?.source === "setup" && !hasChanged && change.initialToken === expected[path]) continue;
        if (change?.source === "task" && isConfiguredAgain(probe, change.functionKey, task)) continue;
        throw createMismatchError(probe, path, expected[path], snapshot[path], change);
      }
    });
    for (const history of histories) history.functionKey = task.functionKey;
    // A task of another function may import a module that configures the package.
    for (const [otherKey, functionKey] of this.verifiedFunctions)
      if (functionKey !== task.functionKey) this.verifiedFunctions.delete(otherKey);
    if (!expectations.some(({ probe }) => probe.statements.some(({ isInFunction }) => isInFunction)))
      this.verifiedFunctions.set(key, task.functionKey);
  }

  /** The key of the present state of the probes under `key`, which is what a subtask must see. */
  captureConfig(key: string): string {
    const reader = new StepReader();
    const { imports, expectations } = this.configs.get(key)!;
    const current = expectations.map(({ probe }) => ({
      probe,
      snapshot: this.readProbe(probe, reader),
      hasChanged: true,
    }));
    return addPackageConfig(
      this.source.registry,
      { imports, expectations: current },
      imports.map(({ id }) => id),
    );
  }

  private async fetchConfig(key: string): Promise<void> {
    const { registry, fetchCode } = this.source;
    await registry.fetch(key, fetchCode);
    const config = JSON.parse(registry.get(key, "value").serializedValue as string) as PackageConfig;
    for (const module of [...config.imports, ...config.expectations.map(({ probe }) => probe.module)])
      await this.evaluateModule(module);
    this.configs.set(key, config);
    if (config.imports.length > 0) await this.rerunOverriddenSetups(config);
  }

  private async evaluateModule(module: ModuleRef): Promise<void> {
    await this.source.registry.modules.load(module);
    this.source.registry.modules.getExports(module);
  }

  /** In the script, modules load first. Here one may load after a setup, and overwrite what that setup configured. */
  private async rerunOverriddenSetups({ expectations }: PackageConfig): Promise<void> {
    const reruns = new Set<() => Promise<void>>();
    const reader = new StepReader();
    for (const { probe } of expectations) {
      const snapshot = this.readProbe(probe, reader);
      for (const [path, change] of this.histories.get(probe.id)?.changes ?? [])
        if (change.source === "setup" && change.token !== snapshot[path]) reruns.add(change.rerun);
    }
    for (const rerun of reruns) await rerun();
  }

  /** Attributes what has changed since the last snapshot to the task that ran after it. */
  private updateHistory(probe: Probe, reader: StepReader): ProbeHistory {
    const snapshot = this.readProbe(probe, reader);
    const history = this.histories.getOrInsertComputed(probe.id, () => ({
      probe,
      snapshot,
      changes: new Map(),
      functionKey: undefined,
    }));
    const { functionKey } = history;
    if (functionKey === undefined) history.snapshot = snapshot;
    else recordChanges(history, snapshot, { source: "task", functionKey });
    history.functionKey = undefined;
    return history;
  }

  private readProbe(probe: Probe, reader: StepReader): Snapshot {
    return takeSnapshot(probe, this.source.registry.modules.getExports(probe.module), reader);
  }
}

function recordChanges(history: ProbeHistory, snapshot: Snapshot, source: ChangeSource): void {
  const { snapshot: previous, changes } = history;
  for (const path of listDifferences(previous, snapshot)) {
    const earlier = changes.get(path);
    const initialToken = earlier && earlier.token === previous[path] ? earlier.initialToken : previous[path];
    changes.set(path, { ...source, token: snapshot[path], initialToken });
  }
  history.snapshot = snapshot;
}

/** True if `task` makes the change itself on every run, so that what an earlier task left does not reach its result. */
function isConfiguredAgain(probe: Probe, changedBy: string, task: VerifiedTask): boolean {
  const isUnconditional = probe.statements.every(({ isConditional }) => !isConditional);
  return (changedBy === task.functionKey && isUnconditional) || containsStatement(task.getSource(), probe);
}

function containsStatement(source: string, { statements }: Probe): boolean {
  const normalize = (text: string): string => removeImportPrefixes(text).replace(/\s+|\.\.\.$/g, "");
  return statements.some(({ text, isConditional }) => !isConditional && normalize(source).includes(normalize(text)));
}

function createMismatchError(
  { statements, steps }: Probe,
  path: string,
  expectedToken: string | undefined,
  actualToken: string | undefined,
  change: Change | undefined,
): TsworkerError {
  const descriptions = new Set(statements.map(({ text, file }) => `\`${text}\` in ${relative(process.cwd(), file)}`));
  const listed = [...descriptions].slice(0, MAX_LISTED_STATEMENTS).join(", or ");
  const variableIndex = Math.max(
    0,
    steps.findLastIndex((step) => typeof step !== "string"),
  );
  const names = steps.slice(variableIndex).map((step) => (typeof step === "string" ? step : step.variable));
  const setting = (names.join(".") + path).replace(/^(default)?\./, "");
  const difference = `${setting} is ${formatToken(expectedToken)} in the script but ${formatToken(actualToken)} on the worker`;
  const { packageName } = statements[0]!;
  return new TsworkerError(
    "CAPTURE_CHANGED",
    change?.source === "task"
      ? `An earlier task on this thread configured the package ${packageName} with ${listed}: ${difference}. Move that statement into client.setup(), or run it at the start of every task that uses the package.`
      : `The script configured the package ${packageName} with ${listed}, and workers load their own copy: ${difference}. Repeat that statement in client.setup(() => { ... }).`,
  );
}
