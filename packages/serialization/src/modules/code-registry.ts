import { hash, randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { decode, encode, TsworkerError, type SerializedValue } from "@tsworker/protocol";
import type { Script } from "../analysis/script.ts";
import { ClosureCellIds } from "../closures/closure-cell-ids.ts";
import { Codecs } from "../closures/codecs.ts";
import {
  isShipped,
  packageKey,
  type Closure,
  type CodeArtifact,
  type FunctionCode,
  type Importer,
  type ModuleRef,
  type ModuleReference,
} from "../closures/descriptors.ts";
import type { DeserializedValue } from "../closures/deserializer.ts";
import type { ModuleState } from "../module-state/module-state.ts";
import type { StateAttachment } from "../module-state/state-format.ts";
import type { NativeModuleLoader } from "./native-module-loader.ts";
import { Packages } from "./packages.ts";

/** More functions than a program has, yet a bound for one that generates them. */
const MAX_CACHED_FUNCTIONS = 1000;
const MAX_CACHED_SOURCE_BYTES = 8 * 2 ** 20;

/** Asks the scheduler for an artifact. */
export type FetchCode = (key: string) => Promise<Uint8Array | undefined>;

/**
 * The code of one script. The script has one library, and each thread has one for each script that it
 * serves, which goes when that script does. So no script ever runs another's version of a file.
 */
export class CodeRegistry {
  /** True in the script itself, where the modules are already loaded. */
  readonly isClientProcess: boolean;
  readonly modules: NativeModuleLoader;
  readonly state: ModuleState;
  /** The values of `threadLocal` getters that other threads created, by id. */
  readonly threadLocalValues = new Map<string, { value?: unknown }>();
  /** In the script: the code that each module artifact was made from. */
  readonly moduleScripts = new Map<string, Script>();
  readonly codecs = new Codecs();
  readonly packages = new Packages();
  /** By `${via} ${specifier} ${importer}`. */
  readonly refs = new Map<string, ModuleRef>();
  readonly codeBySite = new WeakMap<object, Closure["code"]>();
  /** The classes and codecs rebuilt from value artifacts, by key. */
  readonly classByValue = new Map<string, DeserializedValue>();
  /** The variables that tasks fill as caches, and that outlast a call. */
  readonly caches = new Map<string, { value: unknown }>();
  /** The caches inside functions that a setup fills, and which therefore outlast a call too. */
  readonly setupCaches = new ClosureCellIds(`${randomUUID()}:`);
  private readonly functions = new LRUCache<string, FunctionCode>({
    max: MAX_CACHED_FUNCTIONS,
    maxSize: MAX_CACHED_SOURCE_BYTES,
    sizeCalculation: ({ source, column }) => source.length + column,
  });
  private readonly artifacts = new Map<string, CodeArtifact>();
  private readonly fetched = new Set<string>();
  /** Units that are here with all they need. */
  private readonly complete = new Set<string>();
  readonly liveExports = new Set<string>();

  constructor(
    isClientProcess: boolean,
    createModules: (registry: CodeRegistry) => NativeModuleLoader,
    createState: (registry: CodeRegistry) => ModuleState,
  ) {
    this.isClientProcess = isClientProcess;
    this.modules = createModules(this);
    this.state = createState(this);
  }

  has(key: string): boolean {
    return this.artifacts.has(key);
  }

  get<Kind extends CodeArtifact["kind"]>(key: string, kind: Kind): Extract<CodeArtifact, { kind: Kind }> {
    const artifact = this.artifacts.get(key);
    if (artifact?.kind !== kind) throw createMissingArtifactError(key);
    return artifact as Extract<CodeArtifact, { kind: Kind }>;
  }

  set(key: string, artifact: CodeArtifact): void {
    this.artifacts.set(key, artifact);
    if (artifact.kind === "module") for (const name of artifact.liveExports) this.liveExports.add(name);
  }

  delete(key: string): void {
    this.artifacts.delete(key);
    this.refs.clear();
  }

  /** The artifacts under `keys`, with all that they need. */
  listReachable(keys: Iterable<string>): CodeArtifact[] {
    const reached = new Set(keys);
    for (const key of reached) for (const needed of this.artifacts.get(key)?.needs ?? []) reached.add(needed);
    return [...reached].flatMap((key) => this.artifacts.get(key) ?? []);
  }

  /** The same object for the same code, so that what was compiled from it is found again. */
  getFunctionCode({ hash, bytes }: Closure["code"]): FunctionCode {
    const code = this.functions.get(hash) ?? this.recordModuleRefs(decode(bytes) as FunctionCode);
    this.functions.set(hash, code);
    return code;
  }

  addValue(serializedValue: SerializedValue, needs: Iterable<string>, state?: StateAttachment): string {
    const key = `value:${computeHash(encode(state ? [serializedValue, state] : serializedValue))}`;
    if (!this.has(key)) this.set(key, { kind: "value", serializedValue, state, needs: [...needs] });
    return key;
  }

  addPackage(root: string): string {
    if (!this.has(packageKey(root))) this.set(packageKey(root), { kind: "package", root, needs: [] });
    return packageKey(root);
  }

  /** By name alone, which also covers re-exports. A false match only makes reading that import slower. */
  isLiveExport({ module, path }: ModuleReference): boolean {
    return isShipped(module) && module.via === "import" && path.length === 1 && this.liveExports.has(path[0]!);
  }

  /** Fetches an artifact and all that it needs. Returns a promise only if it has to wait. */
  fetch(key: string, fetchCode: FetchCode): Promise<void> | undefined {
    return this.complete.has(key) ? undefined : this.fetchAll(key, fetchCode);
  }

  /** Those of `keys`, and of what they need, that the scheduler lacks. They are added to `sent`. */
  listUnsent(keys: Iterable<string>, sent: Set<string>): { key: string; bytes: Uint8Array }[] {
    const uploads = [];
    const requested = [...keys];
    for (const key of requested) {
      let artifact = this.artifacts.get(key);
      if (!artifact || sent.has(key) || (this.fetched.has(key) && !this.isClientProcess)) continue;
      if (artifact.kind === "package") artifact = this.packages.filled(artifact, (root) => this.addPackage(root));
      sent.add(key);
      requested.push(...artifact.needs);
      uploads.push({ key, bytes: encode(artifact) });
    }
    return uploads;
  }

  /** A subtask's imports then mean what they did in the script, whatever is on this host's disk. */
  private recordModuleRefs<T extends Importer>(importer: T): T {
    if (!this.isClientProcess)
      for (const [request, ref] of Object.entries(importer.imports)) this.refs.set(`${request} ${importer.path}`, ref);
    return importer;
  }

  private async fetchAll(root: string, fetchCode: FetchCode): Promise<void> {
    const reached = new Set<string>();
    const reach = async (key: string): Promise<void> => {
      if (reached.has(key) || this.complete.has(key)) return;
      reached.add(key);
      const bytes = this.has(key) ? undefined : await fetchCode(key);
      if (bytes && !this.has(key)) {
        const artifact = decode(bytes) as CodeArtifact;
        this.set(
          key,
          artifact.kind === "package"
            ? this.packages.installed(artifact, this.isClientProcess)
            : artifact.kind === "module"
              ? this.recordModuleRefs(artifact)
              : artifact,
        );
        this.fetched.add(key);
      }
      const artifact = this.artifacts.get(key);
      if (!artifact) throw createMissingArtifactError(key);
      await Promise.all(artifact.needs.map(reach));
    };
    await reach(root);
    for (const key of reached) this.complete.add(key);
  }
}

export function computeHash(content: Uint8Array | string): string {
  return hash("sha256", content, "base64url");
}

function createMissingArtifactError(key: string): TsworkerError {
  return new TsworkerError("CONNECTION_LOST", `The code for ${key} is gone, along with the client that sent it.`);
}
