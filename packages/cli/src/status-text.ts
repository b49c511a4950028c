import { basename } from "node:path";
import type { Run } from "@tsworker/jobqueue";
import { columns, countOf, firstOf, formatSize, type Status } from "@tsworker/protocol";
import { ago, byNumbers, indent, shortPath, styled } from "./terminal.ts";

/** With the summary above them, they fill one screen. */
const ROWS_SHOWN = 20;
const NOTICES_SHOWN = 3;
const IDS_IN_ROW = 3;

const STATE_COLOURS = { running: "green", draining: "cyan", pending: "yellow", ended: "dim" } as const;

type Job = Status["jobs"][number];
type Workers = Status["workers"];

export function statusText(status: Status, run: Run | undefined): string {
  const { tasks, workers, jobs, scaling, notices } = status;
  const states = Object.keys(STATE_COLOURS);
  const summary = [
    ...(run ? [["Run", describeRun(run)]] : []),
    [
      "Tasks",
      (["done", "failed", "running", "queued", "waiting"] as const)
        .map((state) => `${tasks[state].toLocaleString("en")} ${state}`)
        .join(", "),
    ],
    [
      "Workers",
      workers.length === 0
        ? "none"
        : `${workers.length}, with ${countOf(sum(workers, "threads"), "thread")} and ${formatSize(sum(workers, "memoryBytes"))}`,
    ],
    ...(run ? [["Jobs", states.flatMap((state) => countIn(jobs, state)).join(", ") || "none"]] : []),
    ...scaling.map((pool) => [pool.pool ? `Pool ${pool.pool}` : "Scaling", describeScaling(pool)]),
  ];
  const sections = [
    columns(summary.map(([label = "", text = ""]) => [styled("bold", label), text])),
    jobTable(status),
    notices.length > 0
      ? [styled("bold", "Latest notices"), ...notices.slice(-NOTICES_SHOWN).map((text) => indent(text, 2))]
      : [],
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}

export function describeScaling({ minJobs, maxJobs, jobs, workers, reason }: Status["scaling"][number]): string {
  const size = `${countOf(jobs, "job")} (${countOf(workers, "worker")})`;
  if (minJobs === jobs && maxJobs === jobs) return `fixed at ${size}`;
  const bounds = minJobs === maxJobs ? `fixed at ${countOf(maxJobs, "job")}` : `${minJobs} to ${maxJobs} jobs`;
  return `${bounds}; now ${size}, since ${reason}`;
}

function describeRun({ directory, spec: { adapter }, host, startedMs }: Run): string {
  const system = typeof adapter === "object" ? basename(adapter.path) : (adapter ?? "local");
  return `${shortPath(directory)} (${system}), started ${ago(startedMs)} on ${host}`;
}

function countIn(jobs: Job[], wanted: string): string[] {
  const { length } = jobs.filter(({ state }) => state === wanted);
  return length > 0 ? [`${length} ${wanted}`] : [];
}

/** A row for each job that has workers, and one for all the others that share a state and a reason. */
function jobTable({ jobs, workers }: Status): string[] {
  const inOrder = workers.toSorted((a, b) => byNumbers(a.jobId, b.jobId));
  const workersOf = Map.groupBy(inOrder, ({ jobId, host }) => jobId || `- ${host}`);
  const known = new Map(jobs.map((job) => [job.id, job]));
  const withWorkers = Array.from(workersOf, ([key, own]) => {
    const { state = "running", reason = "" } = known.get(key) ?? {};
    const amounts = [String(own.length), String(sum(own, "threads")), formatSize(sum(own, "memoryBytes"))];
    return [own[0]!.jobId || "-", styled(STATE_COLOURS[state], state), own[0]!.host, ...amounts, reason];
  });
  const order = Object.keys(STATE_COLOURS);
  const others = jobs
    .filter(({ id }) => !workersOf.has(id))
    .sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const without = Array.from(Map.groupBy(others, ({ state, reason }) => `${state} ${reason}`).values(), (alike) => {
    const { state, reason } = alike[0]!;
    return [
      firstOf(
        alike.map(({ id }) => id),
        IDS_IN_ROW,
      ),
      styled(STATE_COLOURS[state], state),
      "",
      "",
      "",
      "",
      reason,
    ];
  });
  // The reasons for waiting must not be crowded out by jobs that are fine.
  const rows = [...withWorkers.slice(0, Math.max(ROWS_SHOWN / 2, ROWS_SHOWN - without.length)), ...without].slice(
    0,
    ROWS_SHOWN,
  );
  if (rows.length === 0) return [];
  const header = ["JOB", "STATE", "HOST", "WORKERS", "THREADS", "MEMORY", "REASON"].map((title) =>
    styled("bold", title),
  );
  const hidden = withWorkers.length + without.length - rows.length;
  return [
    ...columns([header, ...rows]),
    ...(hidden > 0 ? [`${countOf(hidden, "more row")} left out; --json has them all.`] : []),
  ];
}

function sum(workers: Workers, field: "threads" | "memoryBytes"): number {
  return workers.reduce((total, worker) => total + worker[field], 0);
}
