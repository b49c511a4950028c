import type { Debugger, InspectorNotification, Runtime } from "node:inspector";
import { SerializationError } from "../values/serialization-error.ts";
import { isDerivedClass, listPrivateMembers } from "./class-syntax.ts";
import { evaluate, getSession, postCommand, REGISTERS, withRegisters } from "./debug-session.ts";
import { createArguments } from "./inert-value.ts";
import { inspectFunction } from "./inspector.ts";

export type EvaluateInFrame = (expression: string, options?: object) => Debugger.EvaluateOnCallFrameReturnType;

/** The command that continues from a pause. "terminate" abandons the constructor. */
type PauseAction = "stepInto" | "stepOut" | "stepOver" | "terminate";

const OBJECT_GROUP = "tsworker.constructor";
const CONSTRUCT = `${REGISTERS}[0]()`;

const INITIALIZER_THROWS =
  "one of its field initializers throws unless the whole constructor runs. Move it into the constructor";

let isEnabled = false;

/** Calls `action` in the scope of a class, where its private names resolve. None of the class's code runs. */
export function runInClassScope(userClass: object, action: (evaluateInFrame: EvaluateInFrame) => void): void {
  const { scriptId } = inspectFunction(userClass).location!;
  // V8 counts any use of a Proxy, such as `INERT_VALUE`, as a side effect.
  const construct = (): unknown => Reflect.construct(userClass as () => void, createArguments("1"));
  // A base class runs its field initializers before the breakpoint in its constructor.
  const expression = isDerivedClass(userClass) ? CONSTRUCT : `debugger; ${CONSTRUCT}`;
  runUntilTerminated(expression, construct, userClass, (frame) => {
    if (frame.location.scriptId !== scriptId) return "stepInto";
    action((source, options) => evaluateOnFrame(frame, source, options));
    return "terminate";
  });
}

export function evaluateToReference(evaluateInFrame: EvaluateInFrame, expression: string): unknown {
  return withRegisters([], () => evaluateInFrame(`void (${REGISTERS}[0] = ${expression})`))[0];
}

/**
 * Finds the first position in the constructor at which the fields of `userClass` exist. `construct` must call a
 * derived class with `createPausingParent(instance)` as its parent.
 */
export function findInitializedLocation(
  userClass: object,
  instance: object,
  construct: () => unknown,
): Debugger.Location {
  const members = listPrivateMembers(userClass).filter(({ isStatic }) => !isStatic);
  const { name } = members.findLast(({ isField }) => isField) ?? members[0]!;
  const isDerived = isDerivedClass(userClass);
  let location: Debugger.Location | undefined;
  runUntilTerminated(CONSTRUCT, construct, isDerived ? undefined : userClass, (frame) => {
    const isFirstPause = location === undefined;
    ({ location } = frame);
    if (!isDerived) return "terminate";
    if (isFirstPause) return "stepOut";
    const [, isMissing] = withRegisters([instance], () =>
      evaluateOnFrame(frame, `${REGISTERS}[1] = !(${name} in ${REGISTERS}[0])`),
    );
    return isMissing ? "stepOver" : "terminate";
  });
  return location!;
}

/** A parent class whose constructor pauses, and returns `instance`. */
export function createPausingParent(instance: object): object {
  return withRegisters([instance], () =>
    evaluate(`void (${REGISTERS}[1] = ((instance) => function () { debugger; return instance; })(${REGISTERS}[0]))`),
  )[1] as object;
}

/**
 * Runs `construct` up to `location`, and returns its `this` there. The condition of a breakpoint does that, since a
 * pause reparses every function on the stack.
 */
export function constructUntil(location: Debugger.Location, construct: () => unknown): object {
  enableDebugger();
  const condition = `${REGISTERS}[1](this)`;
  const { breakpointId } = postCommand<Debugger.SetBreakpointReturnType>("Debugger.setBreakpoint", {
    location,
    condition,
  });
  let instance: object | undefined;
  const terminate = (receiver: object): void => {
    instance = receiver;
    getSession().post("Runtime.terminateExecution");
  };
  withRegisters([construct, terminate], () => getSession().post("Runtime.evaluate", { expression: CONSTRUCT }));
  postCommand("Debugger.removeBreakpoint", { breakpointId });
  if (!instance) throw new SerializationError(INITIALIZER_THROWS);
  return instance;
}

/** The termination ends at the inspector's `Runtime.evaluate`, so the caller continues. Returns the registers. */
function runUntilTerminated(
  expression: string,
  construct: () => unknown,
  breakpointFunction: object | undefined,
  onPause: (frame: Debugger.CallFrame) => PauseAction,
): unknown[] {
  let outcome: { error?: unknown } | undefined;
  const handlePause = ({ params }: InspectorNotification<Debugger.PausedEventDataType>): void => {
    let action: PauseAction = "terminate";
    try {
      action = onPause(params.callFrames[0]!);
    } catch (error) {
      outcome = { error };
    }
    if (action !== "terminate") return postCommand(`Debugger.${action}`);
    outcome ??= {};
    postCommand("Debugger.resume", { terminateOnResume: true });
  };
  enableDebugger();
  const breakpoint = breakpointFunction && setBreakpoint(breakpointFunction);
  getSession().on("Debugger.paused", handlePause);
  postCommand("Debugger.setSkipAllPauses", { skip: false });
  const registers = withRegisters([construct], () => getSession().post("Runtime.evaluate", { expression }));
  postCommand("Debugger.setSkipAllPauses", { skip: true });
  getSession().off("Debugger.paused", handlePause);
  if (breakpoint) postCommand("Debugger.removeBreakpoint", breakpoint);
  postCommand("Runtime.releaseObjectGroup", { objectGroup: OBJECT_GROUP });
  if (!outcome) throw new SerializationError(INITIALIZER_THROWS);
  if ("error" in outcome) throw outcome.error;
  return registers;
}

function setBreakpoint(fn: object): { breakpointId: string } {
  let target: Runtime.RemoteObject | undefined;
  withRegisters([fn], () => (target = evaluate(`${REGISTERS}[0]`, { objectGroup: OBJECT_GROUP }).result));
  return postCommand("Debugger.setBreakpointOnFunctionCall", { objectId: target!.objectId });
}

function evaluateOnFrame(
  { callFrameId }: Debugger.CallFrame,
  expression: string,
  options: object = {},
): Debugger.EvaluateOnCallFrameReturnType {
  return postCommand("Debugger.evaluateOnCallFrame", {
    callFrameId,
    expression,
    objectGroup: OBJECT_GROUP,
    ...options,
  });
}

/** Enabling takes tens of milliseconds, so it lasts until the next microtask. */
function enableDebugger(): void {
  if (isEnabled) return;
  isEnabled = true;
  postCommand("Debugger.enable");
  postCommand("Debugger.setSkipAllPauses", { skip: true });
  queueMicrotask(() => {
    isEnabled = false;
    postCommand("Debugger.disable");
  });
}
