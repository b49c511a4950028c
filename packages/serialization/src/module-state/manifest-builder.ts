import { encode, MAX_INLINE_BYTES } from "@tsworker/protocol";
import { ENVIRONMENT_PREFIX, UNKNOWN_LOCATION } from "../analysis/access-trace.ts";
import { analyzeEffects, type Effects } from "../analysis/effects.ts";
import type { PossibleWrite } from "../analysis/find-writes.ts";
import { asNode, getImportBinding } from "../analysis/syntax.ts";
import { GLOBALS } from "../closures/descriptors.ts";
import { Serializer } from "../closures/serializer.ts";
import { classifyScript } from "../modules/classify.ts";
import { computeHash } from "../modules/code-registry.ts";
import { resolveModuleRef } from "../modules/module-artifacts.ts";
import { isEntryScript, resolveModule } from "../modules/resolve.ts";
import type { Binding } from "./bindings.ts";
import type { CapturedState } from "./module-state.ts";
import { getMemoCache } from "./opaque-facets.ts";
import { getBindingLabels, Reach } from "./reach.ts";
import { FunctionToken, ReachedCode } from "./reached-code.ts";
import { isScriptGlobal, listReadsOutside } from "./script-reads.ts";
import { getBindingLabel, getStateArtifactKey, MODULE_EXPORTS, type Manifest, type StateBlob } from "./state-format.ts";
import type { StateTracker, TrackedBinding } from "./state-tracker.ts";

/** State that this many calls have used is likely to last, and is then uploaded once for all later ones. */
const MAX_INLINE_USES = 2;

const useCounts = new WeakMap<Uint8Array, number>();

/** Builds the manifests for one combination of code, reusing whatever has not changed since the last one. */
export class ManifestBuilder {
  private readonly tracker: StateTracker;
  private readonly hasInputs: boolean;
  private latest: { reach: Reach; state: CapturedState; capturedDigest: string } | undefined;
  private effects:
    { key: string; value: Effects; scriptReads: Map<Binding, (string | null)[]>; capturedReads: string[] } | undefined;

  constructor(tracker: StateTracker, hasInputs: boolean) {
    this.tracker = tracker;
    this.hasInputs = hasInputs;
  }

  build(reached: ReachedCode[]): CapturedState {
    if (
      this.latest &&
      this.latest.reach.isCurrent() &&
      this.latest.capturedDigest === this.digestCapturedInputs(reached)
    )
      return this.latest.state;
    const code = new ReachedCode();
    const reach = new Reach(this.tracker, reached, code, this.hasInputs);
    const manifest = this.createManifest(reach, reached, code);
    const sent = reach.listSent();
    let encoded: { bytes: Uint8Array; hash: string; artifactKeys: string[] } | undefined;
    const state: CapturedState = {
      isEmpty: !manifest && reach.isStatic,
      hasOptionalSegments: sent.some((tracked) => reach.bindings.get(tracked) === "input"),
      isCurrent: () => reach.isCurrent(),
      attach: (artifactKeys) => {
        if (!manifest) return undefined;
        encoded ??= this.encodeManifest(manifest, sent);
        for (const key of encoded.artifactKeys) artifactKeys.add(key);
        // Inline segments may be large, and must not be repeated for each item of a `map`.
        return this.createBlob(encoded, artifactKeys);
      },
      listModifiedSegments: () =>
        sent
          .filter((tracked) => reach.bindings.get(tracked) !== "input" && tracked.isModified())
          .map(({ segment }) => segment.bytes),
    };
    this.latest = { reach, state, capturedDigest: this.digestCapturedInputs(reached) };
    return state;
  }

  private createManifest(reach: Reach, reached: ReachedCode[], code: ReachedCode): Manifest | undefined {
    const { bindings } = reach;
    const sent = reach.listSent();
    if (sent.length === 0 && code.emptyVariables.length === 0) return undefined;
    const analyses = [...new Set(code.functions.values())];
    const key = `${analyses.map(({ id }) => id).join()} ${sent.map(({ binding }) => binding.id).join()}`;
    if (this.effects?.key !== key) this.effects = { key, ...this.analyze(reach, reached, code) };
    const { value: effects, scriptReads, capturedReads } = this.effects;
    const isWrittenByTask = ({ script, offset }: PossibleWrite): boolean =>
      analyses.some(({ node, script: other }) => other === script && node.start <= offset && offset < node.end);
    return {
      segments: sent.map((tracked) => ({
        hash: tracked.segment.hash,
        module: tracked.binding.module,
        artifactKeys: tracked.segment.artifactKeys,
        isOptional: bindings.get(tracked) !== "code",
        isPrefetched: bindings.get(tracked) === "computed-request",
        isReadOnly: tracked.writes?.some(isWrittenByTask) === false || (!effects.hasWrites && isBareFunction(tracked)),
        isRebindable: tracked.isRebindable,
        memoInputDigest: this.digestMemoInputs(tracked),
        scriptReads: scriptReads.get(tracked.binding) ?? [],
      })),
      carried: effects.carried,
      reset: effects.reset,
      caches: effects.caches.map(({ location, inputs, argumentPaths, mutableContents }) => {
        const isInput = ({ binding, segment }: TrackedBinding): boolean =>
          inputs.includes(getBindingLabel(binding.name)) || segment.variableNames.some((name) => inputs.includes(name));
        const hashes = sent.filter(isInput).map(({ segment }) => segment.hash);
        return [
          location,
          // Code that may change a cached value shares it with no other code, which would not expect the change.
          computeHash(
            `${hashes.sort().join()} ${this.digestCapturedInputs(reached, inputs)} ${mutableContents.join()}`,
          ),
          argumentPaths,
          mutableContents,
        ];
      }),
      capturedReads,
    };
  }

  private analyze(
    { bindings }: Reach,
    reached: ReachedCode[],
    code: ReachedCode,
  ): Omit<NonNullable<ManifestBuilder["effects"]>, "key"> {
    const analyses = [...code.functions.values()];
    const locations = [
      ...bindings.keys().flatMap(({ segment }) => segment.functionLocations),
      ...reached.flatMap(({ capturedValues }) => [...capturedValues]),
    ];
    const located = new Set([
      ...locations.map(([, fn]) => fn),
      ...reached.map(({ entries }) => entries.values().next().value),
    ]);
    for (const token of code.functions.keys()) {
      locations.push([token.name, token]);
      if (!located.has(token)) locations.push([UNKNOWN_LOCATION, token]);
    }
    const value = analyzeEffects(
      reached.flatMap(({ entries }) => [...entries].flatMap((token) => code.functions.get(token) ?? [])),
      locations.flatMap(([location, fn]) =>
        code.functions.has(fn as FunctionToken) ? [[location, code.functions.get(fn as FunctionToken)!]] : [],
      ),
      getBindingLabels,
    );
    const scriptReads = new Map<Binding, (string | null)[]>();
    for (const script of value.hasWrites ? this.tracker.program.scripts : []) {
      for (const { variable, path } of classifyScript(script) === "entry" ? listReadsOutside(script, analyses) : []) {
        const request = getImportBinding(variable);
        const module = request && resolveModule(request.specifier, script.path, request.via);
        const reached =
          module?.isLocal &&
          !isEntryScript(module.id) &&
          resolveModuleRef(this.tracker.registry, request!, script.path);
        if (!reached) continue;
        const fullPath = [...request!.path, ...path];
        for (const binding of fullPath.length > 0
          ? this.tracker.bindings.resolve({ kind: "imported", module: reached, path: fullPath })
          : []) {
          const depth =
            (binding.name === MODULE_EXPORTS ? 0 : 1) + Number(fullPath[0] === "default" && !binding.script?.isModule);
          scriptReads.getOrInsert(binding, []).push(fullPath[depth] || null);
        }
      }
    }
    const isUsedByName = (name: string): boolean =>
      analyses.some(
        ({ script, freeVariables }) =>
          freeVariables.some((free) => free.name === name) && classifyScript(script) === "entry",
      );
    for (const { binding } of bindings.keys())
      if (binding.module.id === GLOBALS && isUsedByName(binding.name) && isScriptGlobal(binding.name))
        scriptReads.set(binding, [null]);
    const capturedReads = code.emptyVariables
      .filter(({ free, analysis }) =>
        listReadsOutside(analysis.script, analyses).some(
          ({ variable }) => asNode(variable.identifiers[0])?.start === free.declaredAt,
        ),
      )
      .map(({ free }) => free.name);
    return { value, scriptReads, capturedReads };
  }

  private digestMemoInputs({ segment }: TrackedBinding): string | undefined {
    if (!segment.opaqueObjects.values().some(getMemoCache)) return undefined;
    const inputs = new Reach(this.tracker, [segment.reached], new ReachedCode(), false).listSent();
    return computeHash([segment.hash, ...inputs.map((tracked) => tracked.segment.hash).sort()].join());
  }

  /** The captured variables that the values in caches were computed from. */
  private digestCapturedInputs(
    reached: ReachedCode[],
    inputs = this.effects?.value.caches.flatMap((cache) => cache.inputs),
  ): string {
    if (!inputs?.length) return "";
    const values = reached.flatMap(({ capturedValues }) =>
      [...capturedValues].filter(([name, value]) => inputs.includes(name) && !(value instanceof FunctionToken)),
    );
    for (const name of inputs)
      if (name.startsWith(ENVIRONMENT_PREFIX)) values.push([name, process.env[name.slice(ENVIRONMENT_PREFIX.length)]]);
    if (values.length === 0) return "";
    const serializer = new Serializer(this.tracker.registry, {
      identifiesObjects: false,
      useFuture: (future) => ({ id: Number(Reflect.get(future, "id")), asSettled: false, asFuture: true }),
    });
    return computeHash(serializer.serialize(values, "a captured variable") as Uint8Array);
  }

  private encodeManifest(
    manifest: Manifest,
    sent: TrackedBinding[],
  ): { bytes: Uint8Array; hash: string; artifactKeys: string[] } {
    const artifactKeys = new Set<string>();
    const segments = manifest.segments.map((entry, index) => {
      const { segment } = sent[index]!;
      for (const key of segment.artifactKeys) artifactKeys.add(key);
      return { ...entry, ...this.createBlob(segment, artifactKeys) };
    });
    const bytes = Buffer.from(encode({ ...manifest, segments }));
    return { bytes, hash: computeHash(bytes), artifactKeys: [...artifactKeys] };
  }

  private createBlob({ bytes, hash }: { bytes: Uint8Array; hash: string }, artifactKeys: Set<string>): StateBlob {
    const useCount = (useCounts.get(bytes) ?? 0) + 1;
    useCounts.set(bytes, useCount);
    if (useCount <= MAX_INLINE_USES || bytes.length > MAX_INLINE_BYTES / 2) return { hash, bytes };
    const key = getStateArtifactKey(hash);
    if (!this.tracker.registry.has(key)) this.tracker.registry.set(key, { kind: "state", bytes, needs: [] });
    artifactKeys.add(key);
    return { hash };
  }
}

/** A function that has no properties and captures nothing but module variables. */
function isBareFunction({ binding, segment }: TrackedBinding): boolean {
  const { value } = binding.cell;
  return (
    typeof value === "function" &&
    segment.objects.size === 1 &&
    segment.snapshots.slice(1).every(({ items }) => items.length === 0)
  );
}
