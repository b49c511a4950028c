import { inspect } from "node:util";
import { TsworkerError } from "./errors.ts";
import { MAX_TIMER_MS } from "./limits.ts";

const SIZE_PREFIXES = "kmgtp";
const DURATION_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export function invalidOption(name: string, value: unknown, problem: string): TsworkerError {
  return new TsworkerError("INVALID_OPTION", `Invalid ${name} ${inspect(value)}: ${problem}.`);
}

/** Bytes in a size: "16GB" is decimal, "16GiB" and "16G" are binary. */
export function parseSize(value: unknown, name: string): number {
  const match = typeof value === "string" && /^(\d+\.?\d*|\.\d+) ?(?:b|([kmgtp])(i?b|i)?)$/.exec(tidy(value));
  if (!match) throw invalidOption(name, value, `give a size with a unit, such as "16GiB" or "500MB"`);
  const [, amount, prefix, suffix] = match;
  const power = prefix ? SIZE_PREFIXES.indexOf(prefix) + 1 : 0;
  const bytes = Math.round(Number(amount) * (suffix === "b" ? 1000 : 1024) ** power);
  if (bytes < 1) throw invalidOption(name, value, "it must be more than zero");
  return bytes;
}

export function formatSize(bytes: number): string {
  const power = Math.min(SIZE_PREFIXES.length, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const unit = power === 0 ? "B" : `${SIZE_PREFIXES.charAt(power - 1).toUpperCase()}iB`;
  return `${Number((bytes / 1024 ** power).toFixed(2))} ${unit}`;
}

/** Milliseconds in text such as "90s" or "1h30m", or undefined if it is no such text. */
export function readDuration(text: string): number | undefined {
  let totalMs = 0;
  const rest = tidy(text).replace(
    /(\d+\.?\d*) ?(ms|[smhd]) ?/gy,
    (_, amount: string, unit: keyof typeof DURATION_MS) => {
      totalMs += Number(amount) * DURATION_MS[unit];
      return "";
    },
  );
  return rest === "" && text.trim() !== "" ? totalMs : undefined;
}

/** Milliseconds in a duration that a timer will wait for. */
export function parseDuration(value: unknown, name: string): number {
  const ms = typeof value === "string" ? readDuration(value) : value;
  if (typeof ms !== "number" || !(ms > 0)) {
    const orNumber = typeof value === "string" ? "" : ", or a number of milliseconds";
    throw invalidOption(name, value, `give a time above zero with its unit, such as "90s" or "1h30m"${orNumber}`);
  }
  if (ms > MAX_TIMER_MS) throw invalidOption(name, value, "the limit is 24 days");
  return ms;
}

export function formatDuration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${Number((ms / 1000).toFixed(1))} s`;
}

/** "1 core", "8 cores". */
export function countOf(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

function tidy(text: string): string {
  return text.trim().toLowerCase();
}
