import { Future, taskContext } from "@tsworker/client";
import type { Input, SerializedValue } from "@tsworker/protocol";
import { all, type Deserializer, type InputUse } from "@tsworker/serialization";
import type { Attempt } from "./attempt.ts";
import { CachedValue } from "./cached-value.ts";
import type { Call } from "./call.ts";
import type { ClientContext } from "./client-context.ts";

/** Up to this size, a shared value is deserialized again so that it holds the constants that its task captures. */
const MAX_RELINKED_BYTES = 2 ** 20;

interface Entry {
  failed: boolean;
  value: CachedValue | Exclude<SerializedValue, Uint8Array>;
  /** Other tasks get the same copy. */
  isShared: boolean;
}

/** The outcomes of the futures that a call or a task holds. */
export class Inputs {
  private readonly entries = new Map<number, Entry>();
  private readonly clientContext: ClientContext;

  constructor(inputs: Input[], { clientContext, spec }: Call) {
    this.clientContext = clientContext;
    // An actor keeps what it is given.
    const isShared = !spec.policy.actor;
    for (const [id, failed, value] of inputs) {
      if (Array.isArray(value)) this.entries.set(id, { failed, value: clientContext.sharedValue(value[0]), isShared });
      else
        this.entries.set(id, {
          failed,
          value: value instanceof Uint8Array ? new CachedValue(value, clientContext) : value,
          isShared: false,
        });
    }
  }

  /** Arguments, or a call's body, that were too large for a message and came as an input. */
  take([id]: [number]): Uint8Array {
    const { failed, value } = this.entries.get(id)!;
    if (failed) throw valueOf({ failed, value, isShared: false }, undefined);
    const { packed } = value as CachedValue;
    this.entries.delete(id);
    return packed as Uint8Array;
  }

  load(): Promise<unknown> | undefined {
    const waits = [];
    for (const { value } of this.entries.values()) if (value instanceof CachedValue) waits.push(value.load());
    return all(waits);
  }

  readonly resolve = ({ id, asSettled, asFuture }: InputUse, user: Deserializer): unknown => {
    const entry = this.entries.get(id)!;
    if (asFuture) {
      const future = new InputFuture(this.clientContext, id, entry);
      return asSettled ? future.settled() : future;
    }
    const value = valueOf(entry, user);
    // A large result that was lost has failed when it was made again.
    if (entry.failed && !asSettled) throw value;
    if (!asSettled) return value;
    const result = entry.failed ? { status: "rejected", reason: value } : { status: "fulfilled", value };
    user.ownedObjects.push(result);
    return result;
  };
}

function valueOf({ value, isShared }: Entry, user: Deserializer | undefined): unknown {
  if (!(value instanceof CachedValue)) return value;
  if (user && (!isShared || user.isNested)) return user.absorb(value.fresh(undefined, false, user));
  if (!isShared) return value.fresh().value;
  const rebuilt = value.shared("value");
  if (!user) return (taskContext.getStore() as Attempt).use(rebuilt);
  if (rebuilt.bytes <= MAX_RELINKED_BYTES && user.sharesConstantWith(rebuilt))
    return user.absorb(value.fresh(undefined, false, user));
  user.uses.push(rebuilt);
  return rebuilt.value;
}

/** A captured future, as a task finds it. Every task of a `map` sees this one object, so it keeps no value of its own. */
class InputFuture extends Future<unknown> {
  private readonly entry: Entry;

  constructor(clientContext: ClientContext, id: number, entry: Entry) {
    super(clientContext.inputSession, id);
    this.entry = entry;
    this.session.settledFuture(
      entry.failed,
      entry.value instanceof CachedValue ? entry.value.packed : entry.value,
      this,
    );
  }

  override release(): void {
    // The script owns it.
  }

  protected override decode(): unknown {
    return valueOf(this.entry, undefined);
  }
}
