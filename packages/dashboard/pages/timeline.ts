import type uPlot from "uplot";
import type { Bar, TimelineView } from "../src/views.ts";
import { duration, percent } from "../src/wording.ts";
import { createChart } from "./chart.ts";
import { colourOf, FAILED } from "./colours.ts";
import { element, swatch } from "./dom.ts";

const ROW_PIXELS = 26;
const LABEL_PIXELS = 16;
const LEAST_PIXELS = 60;
const MOST_PIXELS = 420;
const AXIS_PIXELS = 45;
const LABEL_CHARACTERS = 20;
const NAMES_IN_LEGEND = 10;

/** A bar must show however little of it was busy. */
const LEAST_OPACITY = 0.3;

/** Tasks over time, a row for each thread. */
export function createTimeline(): { node: HTMLElement; show(view: TimelineView): void } {
  let view: TimelineView = { fromMs: 0, toMs: 1, rows: [], names: {}, bars: [] };
  const [holder, legend, tip] = [element("div", "chart"), element("div", "legend"), element("div", "tip")];
  const rowAxis: uPlot.Axis = {
    size: 135,
    grid: { show: false },
    splits: ({ height }) => {
      const step = Math.ceil((view.rows.length * LABEL_PIXELS) / (height - AXIS_PIXELS));
      return view.rows.flatMap((_, row) => (row % step === 0 ? row + 0.5 : []));
    },
    values: (_, splits) => splits.map((split) => shorten(view.rows[Math.floor(split)] ?? "")),
  };
  const chart = createChart(holder, LEAST_PIXELS, rowAxis, {
    series: [{}, { paths: () => null, points: { show: false } }],
    scales: { y: { dir: -1, range: () => [0, Math.max(1, view.rows.length)] } },
    legend: { show: false },
    hooks: { draw: [(chart) => draw(chart, view)] },
  });
  tip.hidden = true;
  chart.over.append(tip);
  chart.over.addEventListener("mouseleave", () => (tip.hidden = true));
  chart.over.addEventListener("mousemove", ({ offsetX, offsetY }) => {
    const bar = barAt(chart, view, offsetX, offsetY);
    tip.hidden = !bar;
    if (!bar) return;
    tip.replaceChildren(...describe(bar, view));
    tip.style.left = `${Math.max(0, Math.min(offsetX + 12, chart.over.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${offsetY + 14}px`;
  });
  return {
    node: element("div", "", holder, legend),
    show(next) {
      view = next;
      const height = AXIS_PIXELS + Math.min(MOST_PIXELS, Math.max(LEAST_PIXELS, view.rows.length * ROW_PIXELS));
      if (height !== chart.height) chart.setSize({ width: chart.width, height });
      chart.setData([
        [view.fromMs, view.toMs],
        [0, 0],
      ]);
      const names = Object.entries(view.names).slice(0, NAMES_IN_LEGEND);
      legend.replaceChildren(...names.map(([index, name]) => swatch(colourOf(Number(index)), name)));
      if (view.bars.some(([, , , , failed]) => failed)) legend.append(swatch(FAILED, "failed"));
    },
  };
}

function draw(chart: uPlot, { rows, bars }: TimelineView): void {
  const { ctx, bbox } = chart;
  const rowHeight = bbox.height / rows.length;
  const gap = rowHeight > 6 ? Math.min(4, rowHeight / 6) : 0;
  const xOf = (ms: number): number => Math.round(Math.max(-1, Math.min(1e5, chart.valToPos(ms, "x", true))));
  const yOf = (row: number): number => Math.round(bbox.top + row * rowHeight);
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  // Failures go on top, so that none is hidden.
  for (const pass of [0, 1]) {
    for (const [row, startMs, endMs, index, failed, busy, id] of bars) {
      if (failed !== pass) continue;
      const [left, top] = [xOf(startMs), yOf(row)];
      const width = xOf(endMs) - left;
      ctx.fillStyle = failed ? FAILED : colourOf(index);
      ctx.globalAlpha = failed ? 1 : LEAST_OPACITY + (1 - LEAST_OPACITY) * busy;
      const shownWidth = id !== undefined && width > 3 ? width - 1 : Math.max(1, width);
      ctx.fillRect(left, top + gap / 2, shownWidth, Math.max(1, yOf(row + 1) - top - gap));
    }
  }
  ctx.restore();
}

function barAt(chart: uPlot, { bars }: TimelineView, x: number, y: number): Bar | undefined {
  const wanted = Math.floor(chart.posToVal(y, "y"));
  const [fromMs, toMs] = [chart.posToVal(x - 1, "x"), chart.posToVal(x + 1, "x")];
  return bars.find(([row, startMs, endMs]) => row === wanted && startMs <= toMs && endMs >= fromMs);
}

function describe([row, startMs, endMs, index, failed, busy, id]: Bar, { names, rows }: TimelineView): HTMLElement[] {
  const detail =
    id === undefined
      ? `${percent(busy)} busy${failed ? ", with failures" : ""}`
      : `task ${id}, ${duration(endMs - startMs)}${failed ? ", failed" : ""}`;
  return [
    element("strong", "", names[index] ?? "(other functions)"),
    element("div", "", detail),
    element("div", "", rows[row]),
  ];
}

/** The end of a worker's id says more than its start. */
function shorten(label: string): string {
  return label.length > LABEL_CHARACTERS ? `…${label.slice(1 - LABEL_CHARACTERS)}` : label;
}
