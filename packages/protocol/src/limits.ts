/** One result, argument list, or function with its shared arguments, packed. msgpack's lengths end here. */
export const MAX_VALUE_BYTES = 2 ** 32 - 1;

/** What has to travel inside a message whatever its size: a thrown error, a module, or a setup with what it captures. */
export const MAX_INLINE_BYTES = 2 ** 29;

export const MAX_MESSAGE_BYTES = 2 ** 30;

/** Far more than a program needs, and reached in seconds by a task that submits itself without end. */
export const MAX_SUBTASK_DEPTH = 10_000;

/** Connections that have yet to prove the secret. A large job array may connect all at once. */
export const MAX_UNPROVEN_CONNECTIONS = 4096;

/** A batch is cut at either bound, so that the next hop can start while this one still works. */
export const BATCH_TASKS = 4096;
export const BATCH_BYTES = 2 ** 20;

/** From this size a value stays out of messages. It is kept where it was made, and moves only when it is needed. */
export const LARGE_VALUE_BYTES = 64 * 1024;

/** The longest delay that Node's timers honour. Longer ones fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** How a supervisor begins to say why it has killed a worker. */
export const OUT_OF_MEMORY = "ran out of memory";
