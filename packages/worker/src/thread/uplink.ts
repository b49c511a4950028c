import { parentPort, receiveMessageOnPort } from "node:worker_threads";
import { Courier, Garbage, type Spilled } from "@tsworker/protocol";
import { ThreadEnd } from "../shared-memory.ts";
import type { FromThread, ThreadSettings } from "../thread-messages.ts";
import { TaskEnvironment } from "./task-environment.ts";

/** A thread's way to its process's main thread. */
export class Uplink extends ThreadEnd<FromThread> {
  readonly settings: ThreadSettings;
  /** For the large values of subtasks. */
  readonly courier: Courier;
  readonly garbage: Garbage;
  readonly environment: TaskEnvironment;

  constructor(settings: ThreadSettings) {
    super(settings.memory, () => parentPort!.postMessage({}));
    this.settings = settings;
    this.courier = new Courier(settings.courier);
    this.garbage = new Garbage(settings.garbageBytes);
    this.environment = new TaskEnvironment(settings.jobEnvironment);
  }

  takeLarge(): Uint8Array | Spilled {
    return receiveMessageOnPort(this.settings.port)!.message as Uint8Array | Spilled;
  }

  sendLargeResult(id: number, result: Uint8Array, runningUs: number, pauseUs: number): void {
    this.settings.port.postMessage(result);
    // The value that it was packed from is most likely garbage too.
    this.garbage.add(2 * result.length);
    this.send([id, false, [result.length], runningUs, pauseUs]);
  }

  /** For what cannot wait until the batch ends. */
  send(record: FromThread): void {
    this.write(record);
    this.wake();
  }
}
