import type { Amounts } from "./messages.ts";
import { countOf, formatSize, invalidOption } from "./units.ts";

/** Node cannot start a thread in less. */
const LEAST_WORKER_BYTES = 32 * 2 ** 20;

/** The number of workers in a job: as asked for, or else one for each GPU. */
export function processesFor(job: Amounts, asked: number | undefined): number {
  const processes = asked ?? Math.max(1, job.gpus);
  if (processes > job.cores) {
    throw invalidOption(
      asked ? "processes" : "gpus",
      processes,
      `each worker needs a core, and a job has only ${countOf(job.cores, "core")}`,
    );
  }
  if (job.memoryBytes / processes < LEAST_WORKER_BYTES) {
    throw invalidOption(
      "memory",
      formatSize(job.memoryBytes),
      `each worker needs at least ${formatSize(LEAST_WORKER_BYTES)}`,
    );
  }
  return processes;
}

/** The offer of each worker in a job. Remainders are spread, so that nothing is dropped. */
export function splitJob(job: Amounts, processes: number): Amounts[] {
  return Array.from({ length: processes }, (_, index) => {
    const share = (total: number): number => Math.floor(total / processes) + (index < total % processes ? 1 : 0);
    return {
      cores: share(job.cores),
      memoryBytes: Math.floor(job.memoryBytes / processes),
      gpus: share(job.gpus),
      resources: job.resources.map(([name, amount]) => [name, share(amount)]),
    };
  });
}
