import { Session, type Debugger, type Runtime } from "node:inspector";
import { TsworkerError } from "@tsworker/protocol";

const OBJECT_GROUP = "tsworker";

/** What the engine knows about a function and JavaScript does not show. */
export interface FunctionInternals {
  /** Undefined for a native or bound function. */
  location: Debugger.Location | undefined;
  /** The variables around it as they are now, innermost first and the global object last. */
  scopes: Record<string, unknown>[];
  bound: { target: unknown; self: unknown; args: unknown[] } | undefined;
}

export type LoadedScript = Pick<
  Debugger.ScriptParsedEventDataType,
  "scriptId" | "url" | "startLine" | "isModule" | "sourceMapURL"
>;

/** Values cross between JavaScript and the inspector through this, so that none is copied or previewed. */
const transferSlot: { value: unknown } = { value: undefined };
let inspector: { session: Session; transferSlotId: string } | undefined;
let loaded: Map<string, LoadedScript> | undefined;

export function inspectFunction(fn: object): FunctionInternals {
  transferSlot.value = fn;
  const { objectId } = callOnTransferSlot("function () { return this.value; }", []);
  const { internalProperties = [] } = postToInspector<Runtime.GetPropertiesReturnType>("Runtime.getProperties", {
    objectId,
    ownProperties: true,
  });
  const internal = (name: string): Runtime.RemoteObject | undefined =>
    internalProperties.find((entry) => entry.name === name)?.value;
  const isBound = internal("[[TargetFunction]]") !== undefined;
  const requested = isBound ? ["[[TargetFunction]]", "[[BoundThis]]", "[[BoundArgs]]"] : ["[[Scopes]]"];
  callOnTransferSlot("function (...values) { this.value = values; }", requested.map(internal));
  const values = transferSlot.value as unknown[];
  transferSlot.value = undefined;
  postToInspector("Runtime.releaseObjectGroup", { objectGroup: OBJECT_GROUP });

  if (isBound)
    return {
      location: undefined,
      scopes: [],
      bound: { target: values[0], self: values[1], args: Array.from(values[2] as unknown[]) },
    };
  // The list has no prototype, so it can only be read by index.
  const scopes = Array.from(
    (values[0] ?? []) as ArrayLike<{ object: Record<string, unknown> }>,
    (scope) => scope.object,
  );
  return {
    location: internal("[[FunctionLocation]]")?.value as Debugger.Location | undefined,
    scopes,
    bound: undefined,
  };
}

/** The values of internal properties such as `[[Target]]`, by reference. */
export function readInternalProperties(object: object, names: string[]): unknown[] {
  transferSlot.value = object;
  const { objectId } = callOnTransferSlot("function () { return this.value; }", []);
  const { internalProperties = [] } = postToInspector<Runtime.GetPropertiesReturnType>("Runtime.getProperties", {
    objectId,
    ownProperties: true,
  });
  callOnTransferSlot(
    "function (...values) { this.value = values; }",
    names.map((name) => internalProperties.find((entry) => entry.name === name)?.value),
  );
  const values = transferSlot.value as unknown[];
  transferSlot.value = undefined;
  postToInspector("Runtime.releaseObjectGroup", { objectGroup: OBJECT_GROUP });
  return values;
}

export function lookUpVariable(scopes: FunctionInternals["scopes"], name: string): { value: unknown } | undefined {
  const scope = scopes.find((candidate) => name in candidate);
  return scope && { value: getVariableValue(scope, name) };
}

/** Undefined for a variable that had no value yet when the scope was read. */
export function readVariable(scope: Record<string, unknown>, name: string): { value: unknown } | undefined {
  try {
    return { value: scope[name] };
  } catch {
    return undefined;
  }
}

export const getVariableValue = (scope: Record<string, unknown>, name: string): unknown =>
  readVariable(scope, name)?.value;

/** The scripts that this thread has loaded, by id. The debugger that lists them is on only until the next microtask. */
export function getLoadedScripts(): Map<string, LoadedScript> {
  if (loaded) return loaded;
  const scripts = (loaded = new Map<string, LoadedScript>());
  const { session } = connect();
  session.on("Debugger.scriptParsed", ({ params }) => scripts.set(params.scriptId, params));
  postToInspector("Debugger.enable");
  postToInspector("Debugger.setSkipAllPauses", { skip: true });
  queueMicrotask(() => {
    loaded = undefined;
    session.removeAllListeners("Debugger.scriptParsed");
    postToInspector("Debugger.disable");
  });
  return scripts;
}

/** The JavaScript that the engine was given, after whatever a loader did to the file. */
export function getScriptSource({ scriptId }: LoadedScript): string {
  return postToInspector<Debugger.GetScriptSourceReturnType>("Debugger.getScriptSource", { scriptId }).scriptSource;
}

function callOnTransferSlot(
  functionDeclaration: string,
  args: (Runtime.RemoteObject | undefined)[],
): Runtime.RemoteObject {
  return postToInspector<Runtime.CallFunctionOnReturnType>("Runtime.callFunctionOn", {
    objectId: connect().transferSlotId,
    objectGroup: OBJECT_GROUP,
    functionDeclaration,
    arguments: args.map((arg) => ({
      objectId: arg?.objectId,
      value: arg?.value as unknown,
      unserializableValue: arg?.unserializableValue,
    })),
  }).result;
}

/** A session on its own thread answers before `post` returns. */
export function postToInspector<Result>(method: string, params: object = {}, session = connect().session): Result {
  let response: { error: Error | null; result: unknown } | undefined;
  session.post(method, params, (error, result) => (response = { error, result }));
  if (response!.error) throw response!.error;
  return response!.result as Result;
}

function connect(): NonNullable<typeof inspector> {
  if (inspector) return inspector;
  const session = new Session();
  session.connect();
  const key = Symbol.for("tsworker.slate");
  Reflect.set(globalThis, key, transferSlot);
  const { result } = postToInspector<Runtime.EvaluateReturnType>(
    "Runtime.evaluate",
    { expression: `this[Symbol.for("${key.description}")]` },
    session,
  );
  Reflect.deleteProperty(globalThis, key);
  if (result.objectId === undefined)
    throw new TsworkerError(
      "NOT_SERIALIZABLE",
      "tsworker is loaded in a vm context, where it cannot read the variables of functions. In Vitest, use the forks or threads pool.",
    );
  return (inspector = { session, transferSlotId: result.objectId });
}

export function getInspectorSession(): Session {
  return connect().session;
}
