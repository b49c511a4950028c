import { stripVTControlCharacters } from "node:util";

const SPAN_UNITS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
] as const;

/** Spells out the characters that would move the cursor, or reorder the text around them. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** Lines with the cells of each column one below the other. Those in `rightAligned` are given by their index. */
export function columns(rows: string[][], rightAligned: number[] = []): string[] {
  const widthOf = (cell = ""): number => stripVTControlCharacters(cell).length;
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => widthOf(row[column])))) ?? [];
  const pad = (cell: string, column: number): string => {
    const padding = " ".repeat(widths[column]! - widthOf(cell));
    return rightAligned.includes(column) ? padding + cell : cell + padding;
  };
  return rows.map((row) => row.map(pad).join("  ").trimEnd());
}

/** "40 s", "3 min 20 s", "2 d 5 h". */
export function formatSpan(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const index = SPAN_UNITS.findIndex(([size]) => seconds >= size);
  const [[size, unit] = [1, "s"], smaller] = SPAN_UNITS.slice(index);
  const rest = smaller && Math.floor((seconds % size) / smaller[0]);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${smaller[1]}` : ""}`;
}
