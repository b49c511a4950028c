import { Session } from "@tsworker/client";
import { CodeRegistry, PackageConfigVerifier, type CodeDescriptor, type CodeSource } from "@tsworker/serialization";
import { CachedValue } from "./cached-value.ts";
import { WorkerModuleLoader } from "./module-loader.ts";
import { ThreadState } from "./module-state/thread-state.ts";
import type { SharedValue } from "./shared-value.ts";
import { claimThreadForCode } from "./thread-ownership.ts";
import type { Uplink } from "./uplink.ts";

/** All that a thread keeps for one script. It goes when that script disconnects. */
export class ClientContext implements CodeSource {
  readonly client: number;
  readonly registry: CodeRegistry = new CodeRegistry(
    false,
    (registry) => new WorkerModuleLoader(registry),
    ({ modules }) => new ThreadState(this, modules as WorkerModuleLoader),
  );
  readonly moduleState = this.registry.state as ThreadState;
  readonly packageConfigs: PackageConfigVerifier = new PackageConfigVerifier(this);
  /** The setups that have run, or are running, by key. */
  readonly setups = new Map<string, Promise<unknown> | undefined>();
  /** What futures that arrive settled belong to. It has nothing to say to the scheduler. */
  readonly inputSession = new Session({ send: () => undefined, close: () => Promise.resolve() }, this.registry);
  readonly uplink: Uplink;
  private readonly sharedValues: Map<number, SharedValue>;
  private readonly fetches = new Map<string, PromiseWithResolvers<Uint8Array | undefined>>();
  private readonly sentCode = new Set<string>();

  constructor(client: number, uplink: Uplink, sharedValues: ClientContext["sharedValues"]) {
    this.client = client;
    this.uplink = uplink;
    this.sharedValues = sharedValues;
  }

  readonly fetchCode = (key: string): Promise<Uint8Array | undefined> => {
    if (!this.fetches.has(key)) this.uplink.send({ type: "fetch-code", client: this.client, key });
    return this.fetches.getOrInsertComputed(key, () => Promise.withResolvers()).promise;
  };

  onCode(descriptor: CodeDescriptor): void {
    claimThreadForCode(descriptor, this, this.uplink);
  }

  receiveCode(key: string, bytes: Uint8Array | undefined): void {
    this.fetches.get(key)?.resolve(bytes);
    this.fetches.delete(key);
  }

  /** Gives the scheduler the code that a result refers to and that was made here. */
  sendCode(units: Set<string>): void {
    for (const upload of Session.sendable(this.registry, units, this.sentCode))
      this.uplink.send({ type: "code", client: this.client, ...upload });
  }

  sharedValue(id: number): CachedValue {
    const entry = this.sharedValues.get(id)!;
    return (entry.stored ??= new CachedValue(entry.source, this));
  }
}
