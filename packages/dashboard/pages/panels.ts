import type { LiveView } from "../src/views.ts";
import { counted, duration, figure, partOf, percent, size, sumOf } from "../src/wording.ts";
import { BUSY, colourOf, DONE, FAILED, MUTED } from "./colours.ts";
import { badge, element, failure, meter, nothing, swatch, table, tile, type Content } from "./dom.ts";

/** The rate at the top is the mean of this many of the plot's last points. */
const RATE_POINTS = 5;

/** From this share of its memory, a worker's bar turns red. */
const FULL_SHARE = 0.8;

export function tiles({ tasks, totals, plots }: LiveView): HTMLElement {
  const rates = plots.done.slice(-RATE_POINTS);
  const { pending, running, draining } = totals.jobs;
  return element(
    "div",
    "tiles",
    tile("Done", figure(tasks.done), `${figure(sumOf(rates, (rate) => rate) / rates.length)} a second`),
    tile("Running", figure(tasks.running), `on ${counted(totals.threads, "thread")}`),
    tile("Queued", figure(tasks.queued), `${figure(tasks.waiting)} more wait for inputs`),
    tile("Failed or cancelled", figure(tasks.failed), undefined, tasks.failed > 0),
    tile(
      "Workers",
      figure(totals.workers),
      `${counted(running + draining, "job")} running, ${figure(pending)} pending`,
    ),
  );
}

export function progress({ functions, totals }: LiveView): HTMLElement {
  const rows = table(
    functions,
    [
      ["Function", ({ index, name }) => lookUp(name, swatch(colourOf(index), name))],
      [
        "",
        ({ submitted, done, failed, cancelled, index }) =>
          meter(submitted, [done, colourOf(index)], [failed, FAILED], [cancelled, MUTED]),
        "wide",
      ],
      ["Done", ({ done, submitted }) => `${figure(done)} of ${figure(submitted)}`, "number"],
      ["Failed", ({ failed }) => figure(failed), "number"],
    ],
    "No task has been submitted.",
  );
  return withNotes(rows, partOf(functions, totals.functions, "latest"));
}

export function whereabouts(view: LiveView, query: string): HTMLElement {
  return table(
    view.whereabouts,
    [
      ["Task", ({ id }) => String(id), "number"],
      ["Function", ({ name }) => element("span", "swatch", name)],
      ["Age", ({ ageMs }) => duration(ageMs), "number"],
      [
        "Why",
        ({ why, blocker }) =>
          element("span", "", `${why} `, blocker !== undefined && lookUp(`${blocker}`, "Look it up")),
        "rest",
      ],
    ],
    query ? "No unfinished task has that id or name." : "No task is waiting for a worker.",
  );
}

export function workers({ workers, totals }: LiveView): HTMLElement {
  const gauge = (text: string, share: number, colour: string): HTMLElement =>
    element("div", "gauge", meter(1, [share, colour]), text);
  const rows = table(
    workers,
    [
      ["Worker", ({ id, state }) => element("span", "", `${id} `, state !== "running" && badge(state))],
      ["Host", ({ host }) => element("span", "swatch", host)],
      ["Tasks", ({ running, threads }) => `${running} of ${threads}`, "number"],
      ["CPU", ({ busyCores, threads }) => gauge(percent(busyCores, threads), busyCores / threads, BUSY), "wide"],
      [
        "Memory",
        ({ memoryBytes: used, memoryLimitBytes: limit }) =>
          gauge(size(used), used / limit, used > FULL_SHARE * limit ? FAILED : DONE),
        "wide",
      ],
    ],
    totals.workers > 0 ? "No worker matches." : "No worker is connected.",
  );
  return withNotes(rows, partOf(workers, totals.matchingWorkers, "fullest"));
}

export function jobs({ jobs, scaling, notices, totals }: LiveView): HTMLElement {
  const rows = table(
    jobs,
    [
      ["Job", ({ id }) => id],
      ["State", ({ state }) => badge(state)],
      ["Reason", ({ reason }) => reason, "rest"],
    ],
    "No job has been submitted.",
  );
  return withNotes(
    rows,
    partOf(
      jobs,
      sumOf(Object.values(totals.jobs), (count) => count),
      "first",
    ),
    ...scaling.map(({ pool, jobs, reason }) => `Keeping ${counted(jobs, "job")}${pool && ` in ${pool}`}: ${reason}`),
    notices.length > 0 && element("pre", "notices", notices.toReversed().join("\n")),
  );
}

export function errors({ errors, totals }: LiveView): HTMLElement {
  if (errors.length === 0) return nothing("No task has failed.");
  const groups = errors.map(({ title, count, example: { task, name, text } }) =>
    failure(title, `${counted(count, "time")}. The latest was task ${task} (${name}).`, text),
  );
  return withNotes(element("div", "", ...groups), partOf(errors, totals.errors, "commonest"));
}

function lookUp(query: string, label: Content): HTMLElement {
  return Object.assign(element("button", "look-up", label), { value: query });
}

function withNotes(content: HTMLElement, ...notes: Content[]): HTMLElement {
  return element("div", "", content, ...notes.map((note) => note && element("div", "note foot", note)));
}
