export { runWorkerProcess } from "./process/main.ts";
export { runThreadProcess } from "./process/thread-process.ts";
export { parseEncodedEnvironment } from "./context/process-environment.ts";
export { supervise, type SupervisorSettings } from "./supervisor.ts";
export * as threadHandlers from "./thread/handlers.ts";
