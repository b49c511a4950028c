import { isDeepStrictEqual } from "node:util";
import {
  diffVariables,
  getWorkingDirectory,
  readExecutionContext,
  type ContextChanges,
  type ExecutionContext,
} from "@tsworker/protocol";
import { getEnvironmentWriteCount } from "./environment-writes.ts";

// Native code, and a reference to `process.env` that is older than its proxy, write without being counted. So the
// context is also read when no write was counted, for this fraction of the time and up to this long in one burst.
const VERIFICATION_TIME_FRACTION = 0.01;
const VERIFICATION_BURST_MS = 5;

/** After one uncounted write more are likely, so every submit reads the context for this long. */
const VERIFICATION_AFTER_UNCOUNTED_WRITE_MS = 2000;

/** Within one synchronous loop of submits, since reading the clock is a sixth of a submit's cost. */
const CALLS_PER_CLOCK_READ = 32;

let untimedCallsLeft = 0;
let isResetQueued = false;
let snapshot: ExecutionContext | undefined;
let snapshotWriteCount = NaN;
let nextVerificationMs = -Infinity;
let verifyAlwaysUntilMs = -Infinity;

/** Tracks the script's execution context for one client, as changes to the context of its first submit. */
export class ScriptContext {
  private readonly sendBaseContext: (context: ExecutionContext) => void;
  private base: { context: ExecutionContext; variables: Map<string, string> } | undefined;
  private lastContext: ExecutionContext | undefined;
  private changes: ContextChanges | undefined;

  constructor(sendBaseContext: (context: ExecutionContext) => void) {
    this.sendBaseContext = sendBaseContext;
  }

  /** Returns the same object for as long as the context is unchanged, and `undefined` for the base context. */
  getChanges(): ContextChanges | undefined {
    const context = captureContext();
    if (context === this.lastContext) return this.changes;
    this.lastContext = context;
    if (!this.base) {
      this.base = { context, variables: new Map(context.variables) };
      this.sendBaseContext(context);
      return undefined;
    }
    const { directory, timeZone } = context;
    const variables = diffVariables(this.base.variables, new Map(context.variables));
    const isBase =
      variables.length === 0 && directory === this.base.context.directory && timeZone === this.base.context.timeZone;
    return (this.changes = isBase ? undefined : { directory, timeZone, variables });
  }
}

/** Returns the same object for as long as the context is unchanged. */
function captureContext(): ExecutionContext {
  const writeCount = getEnvironmentWriteCount();
  const isExpectedUnchanged = writeCount === snapshotWriteCount && snapshot?.directory === getWorkingDirectory();
  if (isExpectedUnchanged && --untimedCallsLeft > 0) return snapshot!;
  const startMs = performance.now();
  if (isExpectedUnchanged && startMs < nextVerificationMs) {
    untimedCallsLeft = CALLS_PER_CLOCK_READ;
    if (!isResetQueued) queueMicrotask(resetUntimedCalls);
    isResetQueued = true;
    return snapshot!;
  }

  const context = readExecutionContext();
  const isUnchanged = isDeepStrictEqual(context, snapshot);
  if (isExpectedUnchanged) scheduleVerification(startMs, !isUnchanged);
  snapshotWriteCount = writeCount;
  return isUnchanged ? snapshot! : (snapshot = context);
}

function resetUntimedCalls(): void {
  untimedCallsLeft = 0;
  isResetQueued = false;
}

/** A token bucket, stored as the time at which it has a positive balance again. */
function scheduleVerification(startMs: number, foundUncountedWrite: boolean): void {
  const endMs = performance.now();
  if (foundUncountedWrite) verifyAlwaysUntilMs = endMs + VERIFICATION_AFTER_UNCOUNTED_WRITE_MS;
  const fullBucketMs = endMs - VERIFICATION_BURST_MS / VERIFICATION_TIME_FRACTION;
  const costMs = (endMs - startMs) / VERIFICATION_TIME_FRACTION;
  nextVerificationMs = endMs < verifyAlwaysUntilMs ? -Infinity : Math.max(nextVerificationMs, fullBucketMs) + costMs;
}
