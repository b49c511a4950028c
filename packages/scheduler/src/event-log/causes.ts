import type { SerializedValue } from "@tsworker/protocol";
import { summarizeError } from "@tsworker/serialization/values";
import type { Trouble } from "../core/journal.ts";
import type { Cause } from "./format.ts";

/** Later ones all count as one. */
const MOST_CAUSES = 500;
const FRAMES_KEPT = 4;
const FRAME_CHARACTERS = 300;
const EXAMPLE_CHARACTERS = 4000;

/** Without the function's name, which may have been made from data. */
const PLACE_IN_STACK = /\n {4}at (?:async )?(?:[^(\n]*\()?((?:\/|file:|node:).*:\d+:\d+)\)?$/gm;

/** Reading a larger error would hold up the scheduler. */
const LARGEST_READ_BYTES = 16 * 2 ** 20;

export interface CauseTally extends Cause {
  index: number;
  count: number;
  /** The latest attempt, with its message and stack. This stays in memory, for the dashboard. */
  example: { task: number; name: string; text: string };
}

/** Groups the troubles of attempts by kind of error and place in the code. */
export class Causes {
  readonly byKey = new Map<string, CauseTally>();
  private readonly onNew: (cause: CauseTally) => void;
  /** One error often fails a great many dependents in a row. */
  private last: { error: WeakRef<Uint8Array>; tally: CauseTally } | undefined;

  constructor(onNew: (cause: CauseTally) => void) {
    this.onNew = onNew;
  }

  /** Returns the cause's index. */
  count(trouble: Trouble, task: number, name: string): number {
    const error = "error" in trouble && trouble.error instanceof Uint8Array ? trouble.error : undefined;
    let tally = error && this.last?.error.deref() === error ? this.last.tally : undefined;
    if (!tally) {
      const { text, ...cause } =
        "error" in trouble ? describe(trouble.error) : { title: trouble.reason, frames: [], text: trouble.reason };
      tally = this.tallyOf(cause, { task, name, text: cut(text, EXAMPLE_CHARACTERS) });
      this.last = error && { error: new WeakRef(error), tally };
    }
    tally.count += 1;
    return tally.index;
  }

  private tallyOf(cause: Cause, example: CauseTally["example"]): CauseTally {
    const keyOf = ({ title, frames }: Cause): string => `${title}\n${frames[0]}`;
    if (this.byKey.size >= MOST_CAUSES && !this.byKey.has(keyOf(cause))) cause = { title: "Other causes", frames: [] };
    let tally = this.byKey.get(keyOf(cause));
    if (!tally) {
      tally = { ...cause, index: this.byKey.size, count: 0, example };
      this.byKey.set(keyOf(cause), tally);
      this.onNew(tally);
    }
    tally.example = example;
    return tally;
  }
}

/** Takes from an error only what has the shape of a class name, a code or a place in a file. */
function describe(error: SerializedValue): Cause & { text: string } {
  const { text, message, code } = summarize(error);
  if (typeof message !== "string" && !/\n {4}at /.test(error instanceof Uint8Array ? text : ""))
    return { title: "A value without a message or stack was thrown", frames: [], text };
  const name = /^\w{0,50}(?:Error|Exception)\b/.exec(text)?.[0] ?? "Error";
  const messageAt = typeof message === "string" ? text.indexOf(message) : -1;
  const stack = messageAt < 0 ? text : text.slice(messageAt + (message as string).length);
  const frames = Array.from(stack.matchAll(PLACE_IN_STACK), ([, place]) => place!);
  const firstOwn = Math.max(
    0,
    frames.findIndex((frame) => !/\bnode:|\/node_modules\//.test(frame)),
  );
  return {
    title: typeof code === "string" && /^[A-Z][A-Z_]{1,40}$/.test(code) ? `${name} ${code}` : name,
    frames: frames.slice(firstOwn, firstOwn + FRAMES_KEPT).map((frame) => cut(frame, FRAME_CHARACTERS)),
    text,
  };
}

function summarize(error: SerializedValue): ReturnType<typeof summarizeError> {
  const unread = { text: "The error is too large, or too strange, to show here.", message: "", code: undefined };
  try {
    return error instanceof Uint8Array && error.length > LARGEST_READ_BYTES ? unread : summarizeError(error);
  } catch {
    return unread;
  }
}

/** Leaves out the middle, since a stack follows its message. A copy, as a slice would keep the whole alive. */
export function cut(text: string, most: number): string {
  return Buffer.from(text.length > most ? `${text.slice(0, most / 2)} … ${text.slice(-most / 2)}` : text).toString();
}
