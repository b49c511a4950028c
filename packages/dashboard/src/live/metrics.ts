import type { Inspector, WorkerLoad } from "@tsworker/scheduler";
import { sumOf } from "../wording.ts";
import { countJobs } from "./snapshot.ts";

/** A program may give each task its own name, and each name is three series for Prometheus to keep. */
const MOST_FUNCTIONS = 100;

type Sample = [value: number, labels?: Record<string, string>];

/** In the text format of Prometheus. */
export function metrics(inspector: Inspector): string {
  const { tasks, jobs } = inspector.status();
  const { done, failed, ...unfinished } = tasks;
  const { totals, tasks: recorded } = inspector.recorder;
  const workers = inspector.workers();
  const perWorker = (valueOf: (worker: WorkerLoad) => number): Sample[] =>
    workers.map((worker) => [valueOf(worker), { worker: worker.id, host: worker.host }]);
  const perFunction = [...recorded.functions.values()]
    .slice(0, MOST_FUNCTIONS)
    .flatMap(({ name, done, failed, cancelled }) => by("outcome", { done, failed, cancelled }, { function: name }));
  return [
    family("tasks", "Unfinished tasks.", by("state", unfinished)),
    family("tasks_finished_total", "Finished tasks. Cancelled ones count as failed.", by("outcome", { done, failed })),
    family("function_tasks_total", `Finished tasks of the first ${MOST_FUNCTIONS} functions.`, perFunction),
    family("jobs", "Jobs. Only the latest of those that have ended are counted.", by("state", countJobs(jobs))),
    family("workers", "Connected workers.", [[workers.length]]),
    family("threads", "Threads of connected workers.", [[sumOf(workers, ({ threads }) => threads)]]),
    family(
      "worker_cpu_seconds_total",
      "CPU time of a worker's process.",
      perWorker(({ cpuMs }) => cpuMs / 1000),
    ),
    family(
      "worker_memory_bytes",
      "Memory of a worker's process.",
      perWorker(({ memoryBytes }) => memoryBytes),
    ),
    family("transferred_bytes_total", "Large values sent between processes.", [[totals.transferredBytes]]),
    family("spilled_bytes_total", "Values written to disk for lack of memory.", [[totals.spilledBytes]]),
  ].join("");
}

function by(label: string, counts: Record<string, number>, others: Record<string, string> = {}): Sample[] {
  return Object.entries(counts).map(([key, count]) => [count, { ...others, [label]: key }]);
}

function family(shortName: string, help: string, samples: Sample[]): string {
  const name = `tsworker_${shortName}`;
  const lines = samples.map(([value, labels = {}]) => {
    const pairs = Object.entries(labels).map(([key, text]) => `${key}="${escape(text)}"`);
    return `${name}${pairs.length > 0 ? `{${pairs.join()}}` : ""} ${value}\n`;
  });
  return `# HELP ${name} ${help}\n# TYPE ${name} ${name.endsWith("_total") ? "counter" : "gauge"}\n${lines.join("")}`;
}

function escape(text: string): string {
  return text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");
}
