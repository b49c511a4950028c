import type { FunctionRow, JobRow, TaskRow } from "../src/profile/tables.ts";
import type { ReportView } from "../src/views.ts";
import { coreTime, counted, duration, figure, partOf, percent } from "../src/wording.ts";
import { BUSY, colourOf, FAILED, MUTED, QUEUED } from "./colours.ts";
import { badge, element, failure, masthead, meter, nothing, section, swatch, table, tile, type Column } from "./dom.ts";
import { createPlots } from "./plots.ts";
import { createTimeline } from "./timeline.ts";

const view = JSON.parse(document.getElementById("data")!.textContent) as ReportView;
const { run, totals } = view;
const [timeline, plots] = [createTimeline(), createPlots()];

document.title = `tsworker report ${run.runId}`;
document.body.append(
  masthead(
    "report",
    element("span", "note", `Run ${run.runId} on ${run.host}, ${new Date(run.startedAt).toLocaleString()}`),
  ),
  tiles(),
  section(
    "findings",
    "What limited the run",
    undefined,
    element("ul", "", ...view.findings.map((text) => element("li", "", text))),
  ),
  section("timeline", "Tasks on each thread", "Drag to zoom, double-click to go back", timeline.node),
  plots.node,
  functions(),
  jobs(),
  element("div", "columns", criticalPath(), section("slowest", "Slowest tasks", undefined, taskTable(view.slowest))),
  failures(),
);
if (view.scaling.length > 0) document.body.append(scaling());
timeline.show(view.timeline);
plots.show(view.plots);

function tiles(): HTMLElement {
  return element(
    "div",
    "tiles",
    tile("Run time", duration(run.durationMs), run.closed ? undefined : "so far"),
    tile("Tasks done", figure(run.done), run.unfinished > 0 ? `${figure(run.unfinished)} unfinished` : undefined),
    tile("Failed or cancelled", figure(run.failed), undefined, run.failed > 0),
    tile("Cores busy", percent(run.busyCoreMs, run.heldCoreMs), `${coreTime(run.busyCoreMs)} in tasks`),
    tile("Core-hours held", figure(run.heldCoreMs / 3_600_000), `by ${counted(totals.jobs, "job")}`),
  );
}

function functions(): HTMLElement {
  const longestMs = view.functions[0]?.totalMs ?? 0;
  const timeColumn = (heading: string, key: keyof FunctionRow & `${string}Ms`): Column<FunctionRow> => [
    heading,
    (row) => (row.done > 0 ? duration(row[key]) : "–"),
    "number",
  ];
  const rows = table(
    view.functions,
    [
      ["Function", ({ index, name }) => swatch(colourOf(index), name)],
      ["Tasks", ({ tasks }) => figure(tasks), "number"],
      ["Failed", ({ failed }) => figure(failed), "number"],
      timeColumn("Median", "p50Ms"),
      timeColumn("90%", "p90Ms"),
      timeColumn("99%", "p99Ms"),
      timeColumn("Longest", "maxMs"),
      timeColumn("Total", "totalMs"),
      ["", ({ totalMs, index }) => meter(longestMs, [totalMs, colourOf(index)]), "wide"],
    ],
    "No task was submitted.",
  );
  return section("functions", "Functions", partOf(view.functions, totals.functions, "costliest"), rows);
}

function jobs(): HTMLElement {
  const life = ({ submittedMs, pendingMs, runningMs, startedMs = 0, connectedMs }: JobRow): HTMLElement => {
    const startingMs = Math.min(runningMs, (connectedMs ?? Infinity) - startedMs);
    return meter(
      run.durationMs,
      [submittedMs, "none"],
      [pendingMs, QUEUED],
      [startingMs, MUTED],
      [runningMs - startingMs, BUSY],
    );
  };
  const rows = table(
    view.jobs,
    [
      ["Job", ({ id, pool }) => (pool ? `${id} (${pool})` : id)],
      ["Cores", ({ cores }) => figure(cores), "number"],
      ["Pending", ({ pendingMs }) => duration(pendingMs), "number"],
      ["Running", ({ runningMs }) => duration(runningMs), "number"],
      ["Busy", ({ busyCoreMs, heldCoreMs }) => percent(busyCoreMs, heldCoreMs), "number"],
      ["From queue to exit", life, "wide"],
      ["Waited for", ({ pendingReason }) => pendingReason],
      ["End", ({ state, endReason }) => (state === "ended" ? endReason : badge(state))],
    ],
    "No job was submitted.",
  );
  const legend = element(
    "div",
    "legend",
    swatch(QUEUED, "pending"),
    swatch(MUTED, "starting"),
    swatch(BUSY, "connected"),
  );
  return section("jobs", "Jobs", partOf(view.jobs, totals.jobs, "first"), rows, legend);
}

function taskTable(tasks: TaskRow[]): HTMLElement {
  const indexes = new Map(view.functions.map(({ name, index }) => [name, index]));
  const colourFor = ({ name, cause }: TaskRow): string =>
    cause ? FAILED : indexes.has(name) ? colourOf(indexes.get(name)!) : MUTED;
  const columns: Column<TaskRow>[] = [
    ["Task", ({ id }) => String(id), "number"],
    ["Function", (task) => swatch(colourFor(task), task.name)],
    ["Worker", ({ worker }) => worker],
    ["Queued", ({ queuedMs, fetchingMs, assignedMs }) => duration(queuedMs + fetchingMs + assignedMs), "number"],
    ["Ran", ({ runningMs }) => duration(runningMs), "number"],
    ["When", (task) => meter(run.durationMs, [task.startedMs ?? 0, "none"], [task.runningMs, colourFor(task)]), "wide"],
  ];
  return table(tasks, columns, "No task ran.");
}

function criticalPath(): HTMLElement {
  const length = `${counted(totals.criticalPath, "task")} in a chain ran for ${duration(totals.criticalMs)}`;
  const note = [length, partOf(view.criticalPath, totals.criticalPath, "slowest")].filter(Boolean).join(". ");
  return section("critical-path", "Critical path", note, taskTable(view.criticalPath));
}

function failures(): HTMLElement {
  const groups = view.failures.map(({ title, frames, failed, retried, names, firstId }) => {
    const counts = [failed > 0 && `${figure(failed)} failed`, retried > 0 && `${figure(retried)} repeated`]
      .filter(Boolean)
      .join(", ");
    const stack = frames.map((frame) => `at ${frame}`).join("\n");
    return failure(title, `${counts}, in ${names.join(", ")}. The first was task ${firstId}.`, stack);
  });
  if (groups.length === 0) return section("failures", "Failures", undefined, nothing("No task failed."));
  return section("failures", "Failures", "The log keeps no error messages, since they may quote arguments", ...groups);
}

function scaling(): HTMLElement {
  const rows = table(
    view.scaling,
    [
      ["At", ({ timeMs }) => duration(timeMs), "number"],
      ["Jobs", ({ jobs, pool }) => (pool ? `${jobs} (${pool})` : String(jobs)), "number"],
      ["Why", ({ reason }) => reason, "rest"],
    ],
    "",
  );
  return section("scaling", "Scaling decisions", partOf(view.scaling, totals.scaling, "last"), rows);
}
