// The inspector's scopes are copies, and lack `this`. Only code that is evaluated in a paused frame gets at the originals.
import type { Debugger, Runtime } from "node:inspector";
import { types } from "node:util";
import { REGISTERS, withRegisters } from "./debug-session.ts";
import { getInspectorSession, getLoadedScripts, postToInspector } from "./inspector.ts";

const lexicalThisByFunction = new WeakMap<object, unknown>();

/** The `this` that an arrow function has captured. */
export function readLexicalThis(arrow: object): unknown {
  return lexicalThisByFunction.getOrInsertComputed(arrow, () => evaluateInFunction(arrow as () => unknown, "this"));
}

/** Evaluates `expression` at the entry of `fn`, before its parameters are evaluated, and then terminates the call. */
export function evaluateInFunction(fn: () => unknown, expression: string): unknown {
  const invoke = types.isGeneratorFunction(fn) ? () => fn().next() : fn;
  const onPaused = ({ params }: { params: Debugger.PausedEventDataType }): void => {
    try {
      postToInspector("Debugger.evaluateOnCallFrame", {
        callFrameId: params.callFrames[0]!.callFrameId,
        expression: `void (${REGISTERS}[2] = ${expression})`,
      });
    } finally {
      postToInspector("Debugger.resume", { terminateOnResume: true });
    }
  };
  // This enables the debugger.
  getLoadedScripts();
  const session = getInspectorSession();
  const registers = withRegisters([fn, invoke], () => {
    const { objectId } = postToInspector<Runtime.EvaluateReturnType>("Runtime.evaluate", {
      expression: `${REGISTERS}[0]`,
    }).result;
    const breakpoint = postToInspector<object>("Debugger.setBreakpointOnFunctionCall", { objectId });
    session.once("Debugger.paused", onPaused);
    postToInspector("Debugger.setSkipAllPauses", { skip: false });
    // Its response is the error that reports the termination.
    session.post("Runtime.evaluate", { expression: `(0, ${REGISTERS}[1])()` }, () => undefined);
    postToInspector("Debugger.setSkipAllPauses", { skip: true });
    postToInspector("Debugger.removeBreakpoint", breakpoint);
    postToInspector("Runtime.releaseObject", { objectId });
    session.off("Debugger.paused", onPaused);
  });
  return registers[2];
}
