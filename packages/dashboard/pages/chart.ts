import uPlot from "uplot";
import { GRID, MUTED } from "./colours.ts";

const MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 360, 720, 1440, 2880, 10_080];
const TIME_STEPS_MS = [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
  .concat([1, 2, 5, 10, 15, 30].map((seconds) => seconds * 1000))
  .concat(MINUTES.map((minutes) => minutes * 60_000));

export const AXIS: uPlot.Axis = {
  stroke: MUTED,
  font: "11px system-ui, sans-serif",
  grid: { stroke: GRID, width: 1 },
  ticks: { show: false },
};

/** A chart over the run's time that fills its parent's width. Dragging on one zooms them all. */
export function createChart(
  parent: HTMLElement,
  height: number,
  y: uPlot.Axis,
  options: Pick<uPlot.Options, "series"> & Partial<uPlot.Options>,
): uPlot {
  const x: uPlot.Axis = {
    ...AXIS,
    size: 28,
    space: 70,
    incrs: TIME_STEPS_MS,
    values: (_, ticks, _axis, _space, stepMs) => ticks.map((ms) => tickLabel(ms, stepMs)),
  };
  const chart = new uPlot(
    {
      width: 300,
      height,
      axes: [x, { ...AXIS, ...y }],
      ...options,
      scales: { x: { time: false }, ...options.scales },
      cursor: { y: false, points: { show: false }, sync: { key: "time" } },
    },
    [[], ...options.series.slice(1).map(() => [])],
    parent,
  );
  new ResizeObserver(() => chart.setSize({ width: parent.clientWidth, height: chart.height })).observe(parent);
  return chart;
}

function tickLabel(ms: number, stepMs: number): string {
  if (stepMs < 1000 || ms < 60_000) return `${Number((ms / 1000).toFixed(5))} s`;
  const [hours, minutes, seconds] = [
    Math.floor(ms / 3_600_000),
    Math.floor(ms / 60_000) % 60,
    Math.round(ms / 1000) % 60,
  ];
  const two = (value: number): string => String(value).padStart(2, "0");
  return hours > 0 ? `${hours}:${two(minutes)}:${two(seconds)}` : `${minutes}:${two(seconds)}`;
}
