// How figures read in the report's sentences and on both pages. This runs in browsers too.

const TIME_UNITS = [
  ["h", 3_600_000, 2],
  ["min", 60_000, 2],
  ["s", 1000, 1],
  ["ms", 1, 1],
] as const;

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function figure(value: number): string {
  return value >= 100 ? Math.round(value).toLocaleString("en-US") : String(Number(value.toPrecision(3)));
}

export function duration(ms: number): string {
  const [unit, unitMs] = TIME_UNITS.find(([, unitMs, least]) => ms >= least * unitMs) ?? ["µs", 0.001];
  return ms === 0 ? "0" : `${figure(ms / unitMs)} ${unit}`;
}

/** Allocations are counted in core-hours, but a short run would have hardly any. */
export function coreTime(coreMs: number): string {
  return coreMs >= 360_000 ? `${figure(coreMs / 3_600_000)} core-hours` : `${figure(coreMs / 1000)} core-seconds`;
}

export function size(bytes: number): string {
  const power = Math.min(SIZE_UNITS.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${figure(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

export function percent(part: number, whole = 1): string {
  return `${Math.round(whole > 0 ? (100 * part) / whole : 0)}%`;
}

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A note for a list that was cut short. */
export function partOf(shown: unknown[], total: number, which: string): string | undefined {
  return shown.length < total ? `The ${which} ${figure(shown.length)} of ${figure(total)}` : undefined;
}

export function sumOf<Item>(items: Item[], amountOf: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}
