import { Session } from "node:inspector";

let session: Session | undefined;

/** Unlike `gc()`, this also empties the engine's caches of code, which it otherwise keeps until its own heap is full. */
export function collectAll(): void {
  if (!session) (session = new Session()).connect();
  session.post("HeapProfiler.collectGarbage");
}
