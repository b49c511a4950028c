import { randomUUID } from "node:crypto";
import { TsworkerError } from "@tsworker/protocol";
import { registerReducer } from "@tsworker/serialization";
import { Client, getClientState } from "./client.ts";
import { taskContext } from "./current-task.ts";
import type { Session } from "./session.ts";
import { Settings } from "./task-options.ts";
import { Submitter } from "./submitter.ts";

type Options = Settings["options"];

/** These apply to one session only. */
const LOCAL_OPTIONS = ["signal", "after", "checkpoint", "inputs", "outputs"];

/** The clients that this process has serialized, while it can still receive them. */
const clientsById = new Map<string, WeakRef<Client>>();
const idsByClient = new WeakMap<Client, string>();
const finalizer = new FinalizationRegistry<string>((id) => clientsById.delete(id));
const openSubmitters = new Set<Submitter>();
const stateByReference = new WeakMap<object, { options: Options; objectId: string | undefined }>();

/** Creates the client of a connection that this process has opened, as opposed to the client of a task. */
export function createRootClient(session: Session, closed: Promise<unknown>): Client {
  const submitter = new Submitter(session);
  openSubmitters.add(submitter);
  void closed.then(() => openSubmitters.delete(submitter));
  return new Client(submitter);
}

/** A deserialized client. Tasks share it, so each call is forwarded to the client of the task that makes it. */
const referencePrototype = Object.create(Client.prototype) as object;
for (const key of Reflect.ownKeys(Client.prototype).filter((name) => name !== "constructor")) {
  function forward(this: object, ...args: unknown[]): unknown {
    const client = new Client(getCurrentSubmitter(), new Settings(stateByReference.get(this)!.options));
    const result = (Reflect.get(client, key) as (...args: unknown[]) => unknown).apply(client, args);
    return result instanceof Client ? createReference(getClientState(result).settings.options, undefined) : result;
  }
  Object.defineProperty(referencePrototype, key, { value: forward, writable: true, configurable: true });
}

registerReducer({
  name: "client",
  matchesPrototype: (prototype) => prototype === Client.prototype || prototype === referencePrototype,
  reduce(value) {
    const { options, objectId } = stateByReference.get(value) ?? describeClient(value as Client);
    const portableOptions = Object.entries(options).filter(([name]) => !LOCAL_OPTIONS.includes(name));
    return { args: [Object.fromEntries(portableOptions)], objectId };
  },
  create: ([options], objectId) =>
    clientsById.get(objectId ?? "")?.deref() ?? createReference(options as Options, objectId),
});

function createReference(options: Options, objectId: string | undefined): object {
  const reference = Object.create(referencePrototype) as object;
  stateByReference.set(reference, { options, objectId });
  return reference;
}

/** A task's own client has no id, since it ends with the task. */
function describeClient(client: Client): { options: Options; objectId: string | undefined } {
  const { submitter, settings } = getClientState(client);
  if (openSubmitters.has(submitter) && !idsByClient.has(client)) {
    const id = randomUUID();
    idsByClient.set(client, id);
    clientsById.set(id, new WeakRef(client));
    finalizer.register(client, id);
  }
  return { options: settings.options, objectId: idsByClient.get(client) };
}

function getCurrentSubmitter(): Submitter {
  const context = taskContext.getStore();
  if (context) return getClientState(context.client).submitter;
  const [submitter] = openSubmitters;
  if (submitter && openSubmitters.size === 1) return submitter;
  throw new TsworkerError(
    "INVALID_OPTION",
    `This client was returned by a task, and the script has ${openSubmitters.size} open clients that it could stand for. Use the result of cluster.client() or connect().`,
  );
}
