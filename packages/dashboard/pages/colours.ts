// Each reads on a light page and on a dark one. Red is kept for failures.

const FUNCTIONS = [
  "#3b82c4",
  "#2fa58d",
  "#e0a030",
  "#8f6fd0",
  "#7aa83c",
  "#d17bb5",
  "#4bb8d8",
  "#a8805c",
  "#6876e0",
  "#8794a3",
];

export const FAILED = "#dc4446";
export const BUSY = "#3b82c4";
export const DONE = "#2fa58d";
export const QUEUED = "#e0a030";
export const WAITING = "#8f6fd0";
export const MUTED = "#8794a3";
export const GRID = "#8794a326";

export function colourOf(functionIndex: number): string {
  return FUNCTIONS[functionIndex % FUNCTIONS.length]!;
}
