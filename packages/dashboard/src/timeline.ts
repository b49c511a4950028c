import type { Bar, TimelineView } from "./views.ts";

/** A row needs a few pixels, and a cell about two. */
const MOST_GRID_ROWS = 128;
const MOST_GRID_COLUMNS = 800;

const MOST_NAMES = 2000;

/** A stretch of one thread's time: one attempt, or several brief ones. */
export interface Span {
  worker: number;
  thread: number;
  startMs: number;
  endMs: number;
  busyMs: number;
  functionIndex: number;
  failed: boolean;
  id: number | undefined;
}

export interface TimelineSource {
  fromMs: number;
  toMs: number;
  /** Calls `visit` for each span, and may reuse the object. It is called twice. */
  forEachSpan(visit: (span: Span) => void): void;
  /** Their threads get rows even if they ran nothing. */
  workers: Map<number, { id: string; threads: number }>;
  functionName(index: number): string;
}

/** A bar for each span if there are at most `mostBars`, and otherwise a grid of that many cells. */
export function buildTimeline(source: TimelineSource, mostBars: number): TimelineView {
  const { fromMs, toMs, workers } = source;
  const threads = new Map(Array.from(workers, ([worker, { threads }]) => [worker, threads]));
  let spans = 0;
  source.forEachSpan(({ worker, thread }) => {
    spans += 1;
    if (thread >= (threads.get(worker) ?? 0)) threads.set(worker, thread + 1);
  });
  const labels: string[] = [];
  const firstRows = new Map<number, number>();
  for (const [worker, count] of threads) {
    firstRows.set(worker, labels.length);
    for (let thread = 0; thread < count; thread++) labels.push(`${workers.get(worker)?.id ?? "gone"} #${thread}`);
  }
  const rowOf = ({ worker, thread }: Span): number => firstRows.get(worker)! + thread;
  const isExact = spans <= mostBars && labels.length <= mostBars;
  const { rows, bars } = isExact ? exactBars(source, labels, rowOf) : gridBars(source, labels, rowOf, mostBars);
  const used = [...new Set(bars.map(([, , , index]) => index))].slice(0, MOST_NAMES);
  return {
    fromMs,
    toMs,
    rows,
    bars,
    names: Object.fromEntries(used.map((index) => [index, source.functionName(index)])),
  };
}

type Drawing = Pick<TimelineView, "rows" | "bars">;

function exactBars(source: TimelineSource, rows: string[], rowOf: (span: Span) => number): Drawing {
  const bars: Bar[] = [];
  source.forEachSpan((span) => {
    const { startMs, endMs, busyMs, functionIndex, failed, id } = span;
    const busy = endMs > startMs ? busyMs / (endMs - startMs) : 1;
    const bar: Bar = [rowOf(span), round(startMs), round(endMs), functionIndex, failed ? 1 : 0, round(busy)];
    if (id !== undefined) bar.push(id);
    bars.push(bar);
  });
  return { rows, bars };
}

/** A cell takes the colour of the function that filled most of it, by a running majority vote. */
function gridBars(source: TimelineSource, labels: string[], rowOf: (span: Span) => number, mostCells: number): Drawing {
  const { fromMs, toMs } = source;
  const perRow = Math.ceil(labels.length / MOST_GRID_ROWS);
  const rowCount = Math.ceil(labels.length / perRow);
  const columns = Math.min(MOST_GRID_COLUMNS, Math.floor(mostCells / rowCount));
  const cellMs = Math.max(1, toMs - fromMs) / columns;
  const cells = Array.from({ length: rowCount * columns }, () => ({ busy: 0, leader: -1, lead: 0, failed: false }));
  source.forEachSpan((span) => {
    const [start, end] = [(span.startMs - fromMs) / cellMs, (span.endMs - fromMs) / cellMs];
    const density = end > start ? span.busyMs / (span.endMs - span.startMs) : 0;
    const first = Math.floor(rowOf(span) / perRow) * columns;
    for (let column = Math.max(0, Math.floor(start)); column <= end && column < columns; column++) {
      const cell = cells[first + column]!;
      const part = density * (Math.min(end, column + 1) - Math.max(start, column));
      cell.busy += part;
      cell.failed ||= span.failed && end < column + 1;
      cell.lead += cell.leader === span.functionIndex ? part : -part;
      if (cell.lead <= 0) [cell.leader, cell.lead] = [span.functionIndex, -cell.lead];
    }
  });
  const threadsIn = (row: number): number => Math.min(perRow, labels.length - row * perRow);
  const bars = cells.flatMap(({ busy, leader, failed }, at): Bar[] => {
    const [row, startMs] = [Math.floor(at / columns), fromMs + (at % columns) * cellMs];
    const share = round(Math.min(1, busy / threadsIn(row)));
    return leader < 0 ? [] : [[row, round(startMs), round(startMs + cellMs), leader, failed ? 1 : 0, share]];
  });
  const labelOf = (row: number): string => labels[row * perRow] + (threadsIn(row) > 1 ? ` +${threadsIn(row) - 1}` : "");
  return { rows: Array.from({ length: rowCount }, (_, row) => labelOf(row)), bars };
}

function round(value: number): number {
  return Math.round(value * 1000) / 1000;
}
