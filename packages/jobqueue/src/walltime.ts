import { invalidOption, readDuration } from "@tsworker/protocol";

/** Seconds in "1h30m", "01:30:00" or "1-12:00:00". */
export function parseWalltime(value: unknown, name: string): number {
  const text = typeof value === "string" ? value.trim() : "";
  const [, first, second] = /^(\d+):(\d\d)$/.exec(text)?.map(Number) ?? [];
  if (first !== undefined) {
    const spell = (large: string, small: string): string => `"${first}${large}${second ? `${second}${small}` : ""}"`;
    const [asMinutes, asHours] = [spell("m", "s"), spell("h", "m")];
    throw invalidOption(
      name,
      value,
      `batch systems differ on what it means. Write ${asMinutes} or "00:${text}" for minutes, and ${asHours} or "${text}:00" for hours`,
    );
  }
  const clock = /^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)$/.exec(text);
  const ms = readDuration(clock ? `${clock[1] ?? 0}d${clock[2]}h${clock[3]}m${clock[4]}s` : text);
  if (!ms) throw invalidOption(name, value, `give a time such as "1h30m", "01:30:00" or "1-12:00:00"`);
  return Math.ceil(ms / 1000);
}

/** "36:00:00" for a day and a half. */
export function formatClock(seconds: number): string {
  return [seconds / 3600, (seconds / 60) % 60, seconds % 60]
    .map((part) => String(Math.floor(part)).padStart(2, "0"))
    .join(":");
}
