import { styleText } from "node:util";
import { columns, countOf, formatDuration, formatSpan, printable, type Status } from "@tsworker/protocol";
import type { Figures } from "./row.ts";

const LONGEST_NAME = 40;
const BAR_WIDTH = { least: 10, most: 40 };

/** Kept for the rate and the time, so that a bar does not change its length with them. */
const FIGURES_WIDTH = 40;

const styled = (style: Parameters<typeof styleText>[0], text: string): string =>
  text && styleText(style, text, { stream: process.stderr });

/** A bar for each function, and the jobs below them. */
export function bars(rows: Figures[], status: Status | undefined, width: number): string[] {
  const digits = Math.max(...rows.map(({ total, done }) => grouped(total ?? done).length));
  const room = width - FIGURES_WIDTH - 2 * digits;
  const names = rows.map(({ name }) => nameOf(name, Math.max(BAR_WIDTH.least, Math.min(LONGEST_NAME, room / 2))));
  const barWidth = Math.min(
    BAR_WIDTH.most,
    Math.max(BAR_WIDTH.least, room - Math.max(...names.map((name) => name.length))),
  );
  const cells = rows.map((row, index) => [
    names[index]!,
    barOf(row, barWidth),
    countsOf(row),
    rateOf(row),
    [styled("red", amountOf(row, "failed")), amountOf(row, "cancelled"), timeOf(row)].filter(Boolean).join(", "),
  ]);
  return [...columns(cells, [2, 3]), ...(status ? [styled("dim", describeCluster(status))] : [])];
}

/** "simulate: 120/1,000, 2 failed, 35/s, 25 s left". */
export function plainLine(row: Figures): string {
  const parts = [countsOf(row), amountOf(row, "failed"), amountOf(row, "cancelled"), rateOf(row), timeOf(row)];
  return `${nameOf(row.name, LONGEST_NAME)}: ${parts.filter(Boolean).join(", ")}`;
}

/** "3 jobs running, 2 pending (Priority); 12 threads". Workers that were started by hand have no jobs. */
export function describeCluster({ jobs, workers }: Status): string {
  const threads = countOf(
    workers.reduce((sum, worker) => sum + worker.threads, 0),
    "thread",
  );
  if (jobs.length === 0) return `${countOf(workers.length, "worker")}; ${threads}`;
  const { length: running } = jobs.filter(({ state }) => state === "running" || state === "draining");
  const pending = jobs.filter(({ state }) => state === "pending");
  const reason = pending.find((job) => job.reason)?.reason;
  return `${countOf(running, "job")} running, ${pending.length} pending${reason ? ` (${printable(reason)})` : ""}; ${threads}`;
}

function nameOf(name: string, longest: number): string {
  const characters = Array.from(printable(name));
  return characters.length > longest ? `${characters.slice(0, longest - 1).join("")}…` : characters.join("");
}

function barOf({ total, done, failed }: Figures, width: number): string {
  if (!total) return styled("dim", "╌".repeat(width));
  const filled = Math.floor((width * (done + failed)) / total);
  // One failure in a million must show too.
  const red = Math.min(Math.max(1, filled), Math.ceil((width * failed) / total));
  const green = Math.max(0, filled - red);
  return (
    styled("green", "━".repeat(green)) + styled("red", "━".repeat(red)) + styled("dim", "─".repeat(width - green - red))
  );
}

function countsOf({ done, total }: Figures): string {
  return total === undefined ? `${grouped(done)}/?` : `${grouped(done)}/${grouped(total)}`;
}

function amountOf(row: Figures, fate: "failed" | "cancelled"): string {
  return row[fate] > 0 ? `${grouped(row[fate])} ${fate}` : "";
}

function rateOf({ perSecond }: Figures): string {
  if (perSecond === undefined) return "";
  const [rate, unit] =
    perSecond >= 1 ? [perSecond, "s"] : perSecond >= 1 / 60 ? [60 * perSecond, "min"] : [3600 * perSecond, "h"];
  return `${rate < 10 ? rate.toFixed(1) : grouped(Math.round(rate))}/${unit}`;
}

function timeOf({ leftMs, tookMs }: Figures): string {
  if (tookMs !== undefined) return `took ${(tookMs < 60_000 ? formatDuration : formatSpan)(tookMs)}`;
  return leftMs === undefined ? "" : `${formatSpan(Math.max(1000, leftMs))} left`;
}

function grouped(count: number): string {
  return count.toLocaleString("en");
}
