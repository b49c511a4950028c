export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);
export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]!;
}

/** Prints Markdown, with the first row as the heading. */
export function printTable(rows: (string | number)[][]): void {
  const cells = rows.map((row) =>
    row.map((cell) => (typeof cell === "number" ? Math.round(cell).toLocaleString("en") : cell)),
  );
  const widths = cells[0]!.map((_, column) => Math.max(...cells.map((row) => row[column]!.length)));
  cells.splice(
    1,
    0,
    widths.map((width) => "-".repeat(width)),
  );
  for (const row of cells) console.log(`| ${row.map((cell, column) => cell.padEnd(widths[column]!)).join(" | ")} |`);
}
