import { ENDING_SIGNALS, killTrees, messageOf } from "@tsworker/protocol";
import { forgetTuning } from "../allocator.ts";
import { copyToSharedMemory } from "../shared-memory.ts";
import { LocalThreadHost } from "./local-thread-host.ts";
import type { EncodedBatch, HostRecord, ThreadHostOptions } from "./thread-host.ts";

/** How often the records of a running batch are forwarded, and so the most that a long task delays a finished one. */
const POLL_INTERVAL_MS = 5;

export type ToThreadProcess =
  | { type: "start"; options: ThreadHostOptions }
  | { type: "run-batch"; batch: EncodedBatch }
  | { type: "message"; bytes: Uint8Array }
  | { type: "close-batch" };

export type FromThreadProcess =
  | { type: "ready" }
  /** `results` has the large results that `records` name. `startedCount` is set once the batch is closed. */
  | { type: "records"; records: HostRecord[]; results: Uint8Array[]; startedCount: number | undefined }
  | { type: "died"; cause: string };

/** The main function of the process of a `ChildThreadHost`. It relays between its parent and one thread. */
export function runThreadProcess(): void {
  forgetTuning();
  // A batch system signals every process of a job, and the worker process decides when this one ends.
  for (const signal of ENDING_SIGNALS) process.on(signal, () => undefined);
  process.once("disconnect", () => killTrees([process.pid]));
  const send = (message: FromThreadProcess): void => void process.send!(message, undefined, {}, () => undefined);
  let host: LocalThreadHost;
  let pollTimer: NodeJS.Timeout | undefined;
  let isBatchOpen = false;

  const forwardRecords = (shouldCloseBatch = false): void => {
    // Closed before the drain, so that every task that started and has finished is among the records.
    let startedCount = shouldCloseBatch && isBatchOpen ? host.closeBatch() : undefined;
    const records: HostRecord[] = host.drain();
    if (startedCount !== undefined) records.unshift({ type: "batch-closed", started: startedCount });
    if (records.some((record) => !Array.isArray(record) && record.type === "batch-ended")) {
      startedCount = host.closeBatch();
      clearInterval(pollTimer);
    }
    if (startedCount !== undefined) isBatchOpen = false;
    const results = records.flatMap((record) =>
      Array.isArray(record) && Array.isArray(record[2]) ? (host.takeResult() ?? []) : [],
    );
    if (records.length > 0) send({ type: "records", records, results, startedCount });
  };
  const reportDeath = (cause: string): void => {
    forwardRecords(true);
    send({ type: "died", cause });
  };

  process.on("message", (message: ToThreadProcess) => {
    switch (message.type) {
      case "start":
        host = new LocalThreadHost(message.options, { onNews: forwardRecords, onDeath: reportDeath });
        return void host.ready.then(
          () => send({ type: "ready" }),
          (error: unknown) => reportDeath(messageOf(error)),
        );
      case "run-batch": {
        const { bytes, largeValues, directory } = message.batch;
        isBatchOpen = true;
        pollTimer = setInterval(forwardRecords, POLL_INTERVAL_MS);
        // The arrays of a message are views of one buffer, which must be neither transferred nor cloned whole.
        return host.runBatch({
          bytes: new Uint8Array(bytes),
          largeValues: largeValues.map((value) => (value instanceof Uint8Array ? copyToSharedMemory(value) : value)),
          directory,
        });
      }
      case "message":
        return host.sendMessage(new Uint8Array(message.bytes));
      case "close-batch":
        return forwardRecords(true);
    }
  });
}
