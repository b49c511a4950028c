import type { LiveView } from "../src/views.ts";
import { duration } from "../src/wording.ts";
import { badge, element, masthead, section, update } from "./dom.ts";
import { errors, jobs, progress, tiles, whereabouts, workers } from "./panels.ts";
import { createPlots } from "./plots.ts";
import { createTimeline } from "./timeline.ts";

const REFRESH_MS = 1000;
const PATIENCE_MS = 10_000;

/** The scheduler makes each view between its real work, so the page asks less often where views are slow to come. */
const REST_PER_WAIT = 10;
const LONGEST_REST_MS = 5000;

const WINDOWS = { "Last minute": 60_000, "Last 10 minutes": 600_000 };

const token = new URLSearchParams(location.search).get("token") ?? "";
const [timeline, plots] = [createTimeline(), createPlots()];
const panels = new Map<HTMLElement, (view: LiveView) => HTMLElement>();
const connection = element("span", "");
const windowChoice = element("select", "", ...Object.entries(WINDOWS).map(([text, ms]) => new Option(text, `${ms}`)));
const pauseButton = element("button", "", "Pause");
const [taskSearch, workerSearch] = [searchBox("Task id or function name"), searchBox("Worker, host or job")];
let timer: number | undefined;
let latestRequest = 0;
let isPaused = false;

windowChoice.ariaLabel = "Time shown";
windowChoice.addEventListener("change", () => void refresh());
pauseButton.addEventListener("click", () => {
  isPaused = !isPaused;
  pauseButton.textContent = isPaused ? "Resume" : "Pause";
  void refresh();
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !isPaused) void refresh();
});
document.addEventListener("click", ({ target }) => {
  const link = (target as Element).closest<HTMLButtonElement>("button.look-up");
  if (!link) return;
  taskSearch.value = link.value;
  void refresh();
});

const clock = panel(({ runId, nowMs }) => element("span", "note", `Run ${runId}, up for ${duration(nowMs)}`));
const waits = panel((view) => whereabouts(view, taskSearch.value.trim()));
document.body.append(
  masthead("dashboard", element("div", "controls", clock, connection, windowChoice, pauseButton)),
  panel(tiles),
  section("timeline", "Tasks on each thread", "Pause, then drag to zoom", timeline.node),
  plots.node,
  element(
    "div",
    "columns",
    section("progress", "Progress", "Click a function to look up its tasks", panel(progress)),
    section("waits", "Why tasks wait", taskSearch, waits),
    section("workers", "Workers", workerSearch, panel(workers)),
    section("jobs", "Jobs", undefined, panel(jobs)),
  ),
  section("errors", "Errors", undefined, panel(errors)),
);
void refresh();

function panel(render: (view: LiveView) => HTMLElement): HTMLElement {
  const holder = element("div", "");
  panels.set(holder, render);
  return holder;
}

function searchBox(hint: string): HTMLInputElement {
  const box = Object.assign(element("input", ""), { type: "search", placeholder: hint, ariaLabel: hint });
  box.addEventListener("input", () => void refresh());
  return box;
}

/** What was shown last stays when the cluster has gone. A tab that nobody sees asks for nothing more. */
async function refresh(): Promise<void> {
  const [request, startMs] = [++latestRequest, performance.now()];
  clearTimeout(timer);
  const view = await fetchView().catch(() => undefined);
  if (request !== latestRequest) return;
  const restMs = Math.min(LONGEST_REST_MS, Math.max(REFRESH_MS, REST_PER_WAIT * (performance.now() - startMs)));
  if (!isPaused && !document.hidden) timer = window.setTimeout(() => void refresh(), restMs);
  connection.replaceChildren(badge(!view ? "disconnected" : isPaused ? "paused" : "live"));
  if (!view) return;
  for (const [holder, render] of panels) update(holder, element("div", "", render(view)));
  timeline.show(view.timeline);
  plots.show(view.plots);
}

async function fetchView(): Promise<LiveView | undefined> {
  const [task, worker] = [taskSearch.value.trim(), workerSearch.value.trim()];
  const query = new URLSearchParams({ token, windowMs: windowChoice.value, task, worker });
  // Relative, so that it works behind a proxy that adds a prefix.
  const response = await fetch(`view?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  return response.ok ? ((await response.json()) as LiveView) : undefined;
}
