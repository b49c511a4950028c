/** The stable `code` of each error that tsworker itself raises. */
export const ERROR_CODES = [
  "INVALID_OPTION",
  "NOT_SERIALIZABLE",
  "CAPTURE_CHANGED",
  "SUBMIT_REJECTED",
  "WORKERS_NOT_STARTING",
  "UNSATISFIABLE",
  "CANCELLED",
  "TIMEOUT",
  "WORKER_CRASHED",
  "CONNECTION_LOST",
  "LIMIT_EXCEEDED",
] as const;

/** The `code` of a `TsworkerError`, which stays the same from release to release. */
export type ErrorCode = (typeof ERROR_CODES)[number];

/** An error raised by tsworker rather than by a task. Branch on its `code`. */
export class TsworkerError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}
TsworkerError.prototype.name = "TsworkerError";

/** A `TsworkerError` as plain data, for the pure cores and the messages between them. */
export interface Fault {
  code: ErrorCode;
  message: string;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** An error of the system's, such as a folder that cannot be written, comes of something that the user gave. */
export function faultOf(error: unknown): Fault {
  return { code: error instanceof TsworkerError ? error.code : "INVALID_OPTION", message: messageOf(error) };
}
