import { ENDING_SIGNALS, MAX_TIMER_MS, surviveHangupWithoutTerminal } from "@tsworker/protocol";

/** Aborts when the user or the batch system asks this process to end, or after `withinMs`. */
export function interruption(withinMs = Infinity): AbortSignal {
  surviveHangupWithoutTerminal();
  const controller = new AbortController();
  for (const signal of ENDING_SIGNALS) process.on(signal, () => controller.abort());
  if (withinMs < MAX_TIMER_MS) setTimeout(() => controller.abort(), withinMs).unref();
  return controller.signal;
}
