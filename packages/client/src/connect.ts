import {
  Courier,
  courierSettings,
  dial,
  line,
  readConnectionFile,
  surviveHangupWithoutTerminal,
  ToClient,
  type FromClient,
} from "@tsworker/protocol";
import {
  CodeRegistry,
  NativeModuleLoader,
  registerEntryModules,
  StateTracker,
  type Codec,
} from "@tsworker/serialization";
import { createRootClient } from "./client-reference.ts";
import type { Client } from "./client.ts";
import { ScriptContext } from "./context/script-context.ts";
import { taskContext } from "./current-task.ts";
import { Session } from "./session.ts";

const clientRegistry = new CodeRegistry(
  true,
  () => new NativeModuleLoader(),
  (registry) => new StateTracker(registry),
);

/** Connects to a running cluster, from any process that can read its connection file. */
export async function connect(connectionFile: string): Promise<Client> {
  registerEntryModules();
  return (await openClient(line(connectionFile, "connectionFile"))).client;
}

export interface OpenClient {
  client: Client;
  session: Session;
}

/** When the connection ends, `onEnd` has its turn before any future is rejected for it. */
export async function openClient(connectionFile: string, onEnd?: () => Promise<void>): Promise<OpenClient> {
  surviveHangupWithoutTerminal();
  const info = readConnectionFile(connectionFile);
  const connection = await dial<FromClient>(info, { type: "client" });
  const scriptContext = new ScriptContext((context) => session.send({ type: "context", context }));
  const session: Session = new Session(
    {
      courier: new Courier(courierSettings(info, connection.route)),
      send: (messages) => connection.send(messages),
      getContextChanges: () => scriptContext.getChanges(),
      setBusy: (busy) => connection.keepAlive(busy),
      close: () => connection.end(),
    },
    clientRegistry,
  );
  connection.keepAlive(false);
  connection.receive(ToClient, (message) => session.receive(message));
  void connection.closed.then(async ({ reason }) => {
    await onEnd?.();
    session.end({ code: "CONNECTION_LOST", message: `Lost the connection to the scheduler: ${reason}.` });
  });
  return { client: createRootClient(session, connection.closed), session };
}

/** Says how to copy the instances of a class, or what a factory returns, in both directions. Call it before submitting. */
export function registerCodec<Instance extends object, Data>(
  target: (abstract new (...args: never[]) => Instance) | ((...args: never[]) => Instance),
  codec: Codec<Instance, Data>,
): void {
  (taskContext.getStore()?.registry ?? clientRegistry).codecs.add(target, codec);
}
