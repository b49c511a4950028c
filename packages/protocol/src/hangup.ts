import { isatty } from "node:tty";
import { isMainThread } from "node:worker_threads";

// Read at the start, since after a logout no descriptor is a terminal.
const hadTerminal = [0, 1, 2].some(isatty);

let handled = false;

/**
 * Node undoes what `nohup` did to SIGHUP, and leaves no trace of it. But `nohup` also takes every
 * standard stream off the terminal, and a script in that state has no reason to end with one.
 */
export function surviveHangupWithoutTerminal(): void {
  if (hadTerminal || handled || !isMainThread) return;
  handled = true;
  process.on("SIGHUP", () => undefined);
}
