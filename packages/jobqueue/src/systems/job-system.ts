import type { JobQuery, JobReport } from "../adapters/adapter.ts";

/** Where jobs run: a batch system, or this machine. */
export interface JobSystem {
  /** Submits up to `count` jobs in one go, and resolves with their ids. */
  submit(count: number): Promise<string[]>;
  /** Undefined if the system printed nothing, which says nothing about the jobs. */
  list(query: JobQuery): Promise<JobReport[] | undefined>;
  /** `onAnswer` is called for each of the commands that this takes. */
  cancel(ids: string[], onAnswer?: () => void): Promise<void>;
}

/**
 * - `passing`: the same command may succeed later. It may also have taken effect after all.
 * - `limit`: the site allows the user no more jobs for now.
 * - `array`: fewer jobs at a time may be accepted.
 * - `unread`: it seemed to succeed, but its output made no sense.
 */
export type FailureKind = "passing" | "limit" | "array" | "unread" | "refusal";

export class CommandError extends Error {
  readonly kind: FailureKind;
  /** How many jobs a submit asked for. */
  count = 1;

  constructor(message: string, kind: FailureKind) {
    super(message);
    this.kind = kind;
  }
}
