import { appendFileSync, existsSync } from "node:fs";

// Helpers for tasks. Tests and tasks signal each other through files, so that neither has to guess how long to sleep.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Holds the thread, as a long computation does, until the file exists. */
export function blockUntil(file) {
  while (!existsSync(file)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
}

export function note(file, text = "x") {
  appendFileSync(file, `${text}\n`);
}

export function spin() {
  for (;;);
}
