// A task that waits for a subtask shares its thread with tasks that may expect other module state.
import { createHook } from "node:async_hooks";
import { taskContext } from "@tsworker/client";

const hook = createHook({
  before: () => (taskContext.getStore() as { resumeState(): void } | undefined)?.resumeState(),
});

let holderCount = 0;

/**
 * Switches module state before each callback, until the returned function is called. Call it before the task awaits,
 * since the hook misses older promises. It slows every promise, so it is on only while it is needed.
 */
export function enableRunSwitching(): () => void {
  if (holderCount++ === 0) hook.enable();
  return () => {
    if (--holderCount === 0) hook.disable();
  };
}
