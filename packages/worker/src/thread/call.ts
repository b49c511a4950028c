import type { CallBody } from "@tsworker/client";
import { decode, type AssignedCall } from "@tsworker/protocol";
import { after, all, Deserializer, type DeserializedValue } from "@tsworker/serialization";
import type { Attempt } from "./attempt.ts";
import { CachedValue } from "./cached-value.ts";
import type { ClientContext } from "./client-context.ts";
import { Inputs } from "./inputs.ts";
import { StateRun } from "./module-state/state-run.ts";
import { MutationDetector } from "./mutation/mutation-detector.ts";

type AnyFunction = (...args: unknown[]) => unknown;

interface Parts {
  body: CallBody;
  fn: CachedValue;
  args: CachedValue | undefined;
}

/** A call as a thread holds it: unpacked once, for all its tasks. */
export class Call {
  readonly spec: AssignedCall;
  readonly clientContext: ClientContext;
  isLoaded = false;
  /** An actor keeps its writes to module state from one call to the next. */
  actorRun: StateRun | undefined;
  private readonly inputs: Inputs;
  private opened: Parts | undefined;
  private actorClass: DeserializedValue | undefined;
  private actor: { instance: object } | { error: unknown } | undefined;

  constructor(spec: AssignedCall, clientContext: ClientContext) {
    this.spec = spec;
    this.clientContext = clientContext;
    this.inputs = new Inputs(spec.inputs, this);
  }

  /** Opened by its first task, since a large body may have to be read from disk, and a failure must be that task's. */
  get parts(): Parts {
    if (this.opened) return this.opened;
    const { spec, clientContext, inputs } = this;
    const body = decode(Array.isArray(spec.body) ? inputs.take(spec.body) : spec.body) as CallBody;
    const args = body.args === undefined ? undefined : new CachedValue(body.args, clientContext, inputs.resolve);
    return (this.opened = { body, fn: new CachedValue(body.fn, clientContext, inputs.resolve), args });
  }

  /** Loads its code, and runs the setups that this thread has not run. Returns a promise only if it has to wait. */
  load(): Promise<unknown> | undefined {
    if (this.isLoaded) return undefined;
    const { argv, codecs, setups } = this.parts.body;
    // A module that reads them as it loads would otherwise quietly take its defaults.
    process.argv = argv;
    let wait = all([
      this.parts.fn.load(),
      this.parts.args?.load(),
      this.inputs.load(),
      ...codecs.map((codec) => Deserializer.installCodec(codec, this.clientContext)),
    ]);
    for (const key of setups) wait = after(wait, () => this.setUp(key));
    return after(wait, () => void (this.isLoaded = true));
  }

  /** Without `ownValue`, the task has one simple argument. */
  invoke(attempt: Attempt, ownValue: CachedValue | undefined): unknown {
    if (this.spec.policy.actor)
      return this.invokeMethod(attempt, (ownValue ? attempt.use(ownValue.fresh()) : [attempt.task.args]) as unknown[]);
    const fnPart = this.parts.fn.shared();
    const fn = attempt.use(fnPart) as AnyFunction;
    const shared = this.parts.args?.shared("list", { fn: fnPart });
    const own = ownValue?.fresh({ fn: fnPart, args: shared });
    const ownArgs = (own?.value ?? [attempt.task.args]) as unknown[];
    const args = shared ? ownArgs.concat(shared.value) : ownArgs;
    if (own) attempt.use(own, { fn, args });
    if (shared) attempt.use(shared, { fn, args });
    if (attempt.stateRun) this.clientContext.moduleState.start(attempt.stateRun, args);
    return fn(...args);
  }

  private invokeMethod(attempt: Attempt, ownArgs: unknown[]): unknown {
    const ActorClass = attempt.use((this.actorClass ??= this.parts.fn.fresh())) as new (...args: unknown[]) => object;
    if (attempt.stateRun) this.clientContext.moduleState.start(attempt.stateRun, ownArgs);
    try {
      this.actor ??= { instance: new ActorClass(...((this.parts.args?.fresh().value ?? []) as unknown[])) };
    } catch (error) {
      this.actor = { error };
    }
    if ("error" in this.actor) throw this.actor.error;
    const name = ownArgs.pop() as string | null;
    if (name === null) return undefined;
    const method: unknown = Reflect.get(this.actor.instance, name);
    if (typeof method !== "function") throw new TypeError(`Actor ${this.spec.name} has no method ${name}.`);
    return (method as AnyFunction).apply(this.actor.instance, ownArgs);
  }

  private setUp(key: string): Promise<unknown> | undefined {
    const { setups, registry, fetchCode } = this.clientContext;
    if (setups.has(key)) return setups.get(key);
    const run = async (): Promise<void> => {
      await registry.fetch(key, fetchCode);
      const { serializedValue, needs, state } = registry.get(key, "value");
      const { uplink, packageConfigs, moduleState } = this.clientContext;
      const stored = new CachedValue(serializedValue, this.clientContext, this.inputs.resolve);
      await stored.load();
      const stateRun = state && new StateRun(await moduleState.manifests.load(state));
      if (stateRun) moduleState.enter(stateRun);
      const [rebuilt, watches] = [stored.fresh(), [] as MutationDetector[]];
      MutationDetector.addAll(watches, rebuilt, registry);
      const [setup] = rebuilt.value as [AnyFunction];
      await moduleState.runSetup(stateRun, rebuilt, () =>
        uplink.environment.runSetup(() => packageConfigs.runSetup(needs, setup)),
      );
      for (const error of watches.map((watch) => watch.look())) if (error) throw error;
      setups.set(key, undefined);
    };
    // One that fails is tried again before the next task.
    const running = run().catch((error: unknown) => {
      setups.delete(key);
      throw error;
    });
    setups.set(key, running);
    return running;
  }
}
