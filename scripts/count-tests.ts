// Adds up the closing counts of the TAP files given as arguments, and fails unless every test passed.
import { readFileSync } from "node:fs";

const totals = { pass: 0, fail: 0 };
for (const file of process.argv.slice(2)) {
  const text = readFileSync(file, "utf8");
  const runs = text.match(/^# \{ total: .* \}$/gm) ?? [];
  // A run that broke off has no counts.
  totals.fail += (text.match(/^TAP version/gm)?.length ?? 1) - runs.length;
  for (const [, kind, count] of runs.join().matchAll(/(pass|fail): (\d+)/g))
    totals[kind as keyof typeof totals] += Number(count);
}
console.log(`${totals.pass} passed, ${totals.fail} failed`);
if (totals.fail > 0 || totals.pass === 0) process.exitCode = 1;
