import { once } from "node:events";
import {
  dial,
  ENDING_SIGNALS,
  hostClockMs,
  killTrees,
  messageOf,
  type Connection,
  type FromWorker,
} from "@tsworker/protocol";
import { forgetTuning } from "../allocator.ts";
import { removeFolders } from "../scratch.ts";
import { foldersOf, type WorkerNotice, type WorkerSettings } from "../supervisor-messages.ts";
import { ProcessGroups } from "./process-groups.ts";
import { Worker } from "./worker.ts";

/** The life of one worker process, which a supervisor has started as the leader of a process group. */
export async function runWorkerProcess(): Promise<void> {
  forgetTuning();
  const notify = (notice: WorkerNotice, then = (): void => undefined): void =>
    void process.send!(notice, undefined, {}, then);
  const groups = new ProcessGroups(notify);
  let connection: Connection<FromWorker> | undefined;
  let folders: string[] = [];
  const exit = (): void => {
    groups.killThoseOf("all");
    removeFolders(folders);
    // This ends what tasks have started too, and cannot be held up by a stuck thread as `process.exit` can.
    killTrees([process.pid]);
  };
  const leave = (reason: string): void =>
    void Promise.resolve(connection?.end()).then(() => notify({ type: "leaving", reason }, exit));
  // A goodbye spares the scheduler from waiting for the link to come back.
  process.once("disconnect", () => void Promise.resolve(connection?.end()).then(exit));

  const [settings] = (await once(process, "message")) as [WorkerSettings];
  folders = foldersOf(settings);
  const worker = new Worker(settings, groups, leave);
  for (const signal of ENDING_SIGNALS) {
    process.on(signal, () => {
      worker.halt();
      notify({ type: "signalled", signal });
    });
  }
  try {
    const route = await worker.start();
    const timeLeftMs = settings.leavesMs && settings.leavesMs - hostClockMs();
    connection = await dial(settings.connection, {
      type: "worker",
      pid: process.pid,
      route,
      timeLeftMs,
      ...settings.identity,
    });
  } catch (error) {
    return leave(messageOf(error));
  }
  notify({ type: "connected" });
  worker.serve(connection);
  leave(`its connection ended: ${(await connection.closed).reason}`);
}
