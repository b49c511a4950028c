import uPlot from "uplot";
import type { Plots } from "../src/views.ts";
import { duration, figure } from "../src/wording.ts";
import { createChart } from "./chart.ts";
import { BUSY, DONE, FAILED, MUTED, QUEUED, WAITING } from "./colours.ts";
import { element, section } from "./dom.ts";

const HEIGHT = 170;
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const WHOLE_STEPS = Array.from({ length: 10 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

type Line = [column: keyof Plots, label: string, colour: string];

const PLOTS: [id: string, title: string, ...lines: Line[]][] = [
  ["threads", "Threads", ["threads", "connected", MUTED], ["running", "busy", BUSY]],
  ["backlog", "Tasks that wait", ["queued", "for a thread", QUEUED], ["waiting", "for inputs", WAITING]],
  ["rate", "Tasks per second", ["done", "done", DONE], ["failed", "failed", FAILED]],
];

/** Concurrency and rates, side by side. */
export function createPlots(): { node: HTMLElement; show(plots: Plots): void } {
  const parts = PLOTS.map(([id, title, ...lines]) => {
    const holder = element("div", "chart");
    const series = lines.map(([, label, colour]): uPlot.Series => ({
      label,
      stroke: colour,
      fill: `${colour}24`,
      width: 1.5,
      points: { show: false },
      paths: uPlot.paths.stepped!({ align: 1 }),
      value: (_, value: number | null) => (value === null ? "" : figure(value)),
    }));
    const chart = createChart(
      holder,
      HEIGHT,
      { size: 44, incrs: WHOLE_STEPS, values: (_, ticks) => ticks.map((tick) => COMPACT.format(tick)) },
      {
        series: [{ label: "", value: (_, ms: number | null) => (ms === null ? "" : duration(ms)) }, ...series],
        scales: { y: { range: (_chart, _min, max) => [0, 1.08 * Math.max(1, max)] } },
      },
    );
    return { node: section(id, title, undefined, holder), chart, lines };
  });
  return {
    node: element("div", "columns three", ...parts.map(({ node }) => node)),
    show(plots) {
      for (const { chart, lines } of parts) chart.setData([plots.timesMs, ...lines.map(([column]) => plots[column])]);
    },
  };
}
