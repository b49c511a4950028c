const MAX_LISTED_CASES = 20;

/** Returns "equal", "rejected" (with a coded error) or, for a wrong result, a text that starts with "wrong". */
export function classifyResult({ expectation, expected, actual }) {
  if (!actual) return "wrong: no outcome";
  if (expectation === "CAPTURE_CHANGED") return actual.code === expectation ? "rejected" : `wrong: no ${expectation}`;
  if (actual.code) return "rejected";
  if (actual.error && !expected.error) return "wrong: error without a code";
  return actual.value === expected.value && actual.error === expected.error ? "equal" : "wrong: different result";
}

export const isWrong = ({ verdict }) => verdict.startsWith("wrong");
export const isRejected = ({ verdict }) => verdict === "rejected";

/** One row of counts for all results, for each expectation and for each kind. A case can have several kinds. */
export function formatSummary(results) {
  const formatRow = (title, rows) => {
    const rejectedCount = rows.filter(isRejected).length;
    const share = `${((100 * rejectedCount) / rows.length).toFixed(1)}%`;
    return formatCells(title, [rows.length, rows.filter(isWrong).length, rejectedCount, share]);
  };
  const formatCells = (title, cells) => title.padEnd(44) + cells.map((cell) => `${cell}`.padStart(10)).join("");
  const formatGroups = (getTitles) =>
    [...new Set(results.flatMap(getTitles))].sort().map((title) =>
      formatRow(
        title,
        results.filter((result) => getTitles(result).includes(title)),
      ),
    );
  return [
    formatCells("", ["cases", "wrong", "rejected", "share"]),
    formatRow("all", results),
    ...formatGroups(({ expectation }) => [`expected: ${expectation}`]),
    ...formatGroups((result) => (isWrong(result) ? [result.verdict] : [])),
    ...formatGroups((result) => (isRejected(result) ? [`rejected: ${result.actual.code}`] : [])),
    ...formatGroups(({ kinds }) => kinds),
  ].join("\n");
}

/** Lists the first of `results`, then the source of the first one's `project` and the command that replays it. */
export function formatFailures(results, project) {
  const formatOutcome = (outcome) => outcome?.value ?? [outcome?.code, outcome?.error].filter(Boolean).join(" ");
  const formatResult = ({ seed, label, index, verdict, kinds, expectation, expected, actual }) =>
    `Seed ${seed}, call "${label}", task ${index}: ${verdict} (${kinds.join("; ")})\n` +
    `  expected: ${expectation === "CAPTURE_CHANGED" ? expectation : formatOutcome(expected)}\n` +
    `  actual:   ${formatOutcome(actual)}`;
  const firstOfEachCall = Map.groupBy(results, ({ label }) => label)
    .values()
    .map(([result]) => result);
  return [
    ...firstOfEachCall.take(MAX_LISTED_CASES).map(formatResult),
    ...project.modules.entries().map(([name, source]) => `\n// ${project.directoryName}/${name}\n${source}`),
    `\n// script.${project.format}\n${project.declarations}\n${project.steps}\n`,
    `Replay with: TSWORKER_SEEDS=${project.seed} node test/differential.test.ts`,
    `With the projects that shared its script: TSWORKER_SEEDS=${results[0].batchRange}`,
  ].join("\n");
}
