export { Client } from "./client.ts";
export { threadLocal, type Codec } from "@tsworker/serialization";
export { connect, registerCodec } from "./connect.ts";
export { currentTask, type CurrentTask } from "./current-task.ts";
export type { ExecOptions } from "./exec-options.ts";
export { Future, type FutureStatus } from "./future.ts";
export type { Duration, TaskOptions } from "./task-options.ts";
export type { ExecResult } from "./tasks/exec.ts";
export type { Actor, Arg, Val } from "./types.ts";

// For the packages that build on this one.
export { openClient, type OpenClient } from "./connect.ts";
export { allowStructuredClone, trackEnvironmentWrites } from "./context/environment-writes.ts";
export { taskContext, type TaskContext } from "./current-task.ts";
export { createRandom } from "./random.ts";
export { Session } from "./session.ts";
export { Submitter, type CallBody } from "./submitter.ts";
export { splitHeader, type TaskHeader } from "./task-header.ts";
export { isThenable } from "./tasks/fold.ts";
export { provideModule } from "./tasks/index.ts";
