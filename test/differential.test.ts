import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import t from "tap";
import { generateProject } from "./differential/generate.ts";
import { computeExpectedOutcomes } from "./differential/oracle.ts";
import { classifyResult, formatFailures, formatSummary, isRejected, isWrong } from "./differential/report.ts";
import { runScript, writeModules } from "./differential/run-script.ts";
import { range, ROOT, tempFolder } from "./support/setup.ts";

/** One seed, or a range such as "0-999". A seed has about 21 cases. */
const [firstSeed, lastSeed = firstSeed] = (process.env.TSWORKER_SEEDS ?? "0-79").split("-").map(Number);
const checkoutDirectory = resolve(process.env.TSWORKER_TEST_CHECKOUT ?? ROOT);

// Enough projects per script to amortize the start of its process.
const SEEDS_PER_BATCH = 20;
// Of the cases that must return a value, so that an implementation cannot pass by rejecting tasks.
const MAX_REJECTED_SHARE = 0.005;

/** Returns the directory for the generated files, in which "tsworker" resolves to the checkout under test. */
function createProjectDirectory(t) {
  const directory = resolve(process.env.TSWORKER_TEST_OUTPUT ?? tempFolder(t));
  const linkPath = join(directory, "node_modules/tsworker");
  mkdirSync(join(directory, "node_modules"), { recursive: true });
  rmSync(linkPath, { force: true });
  symlinkSync(checkoutDirectory, linkPath);
  return directory;
}

async function runBatch(seeds, directory, connectionFile) {
  const results = [];
  const scriptErrors = [];
  const batchRange = `${seeds[0]}-${seeds.at(-1)}`;
  const runProjects = async (projects) => {
    for (const project of projects) writeModules(project, directory);
    const [{ outcomes, scriptError }, expectedOutcomes] = await Promise.all([
      runScript(projects, directory, connectionFile),
      Array.fromAsync(projects, (project) => computeExpectedOutcomes(project, directory)),
    ]);
    if (scriptError) scriptErrors.push(`TSWORKER_SEEDS=${batchRange}: ${scriptError}`);
    const expected = expectedOutcomes.flat();
    for (const [caseIndex, testCase] of projects.flatMap(({ cases }) => cases).entries()) {
      const actual = outcomes.get(`${testCase.label}/${testCase.index}`);
      const result = { ...testCase, batchRange, expected: expected[caseIndex], actual };
      results.push({ ...result, verdict: classifyResult(result) });
    }
  };
  // The ES module script and the CommonJS script use the cluster at the same time.
  await Promise.all(
    Map.groupBy(seeds.map(generateProject), ({ format }) => format)
      .values()
      .map(runProjects),
  );
  return { results: results.sort((first, second) => first.seed - second.seed), scriptErrors };
}

// Each script has its own timeout, and a long seed range must not hit tap's.
t.setTimeout(0);

t.test("a task returns what the local call returns, or fails with a coded error", { timeout: 0 }, async (t) => {
  const directory = createProjectDirectory(t);
  const { LocalCluster } = createRequire(join(directory, "index.cjs"))("tsworker");
  await using cluster = new LocalCluster({ cores: 2, memory: "4GiB" });
  await cluster.client();

  const results = [];
  const scriptErrors = [];
  for (let seed = firstSeed; seed <= lastSeed; seed += SEEDS_PER_BATCH) {
    const seeds = range(Math.min(SEEDS_PER_BATCH, lastSeed - seed + 1)).map((offset) => seed + offset);
    const batch = await runBatch(seeds, directory, cluster.connectionFile);
    results.push(...batch.results);
    scriptErrors.push(...batch.scriptErrors);
  }
  t.comment(formatSummary(results));

  const assertCaseCount = (failures, maxCount, message) => {
    if (!t.ok(failures.length <= maxCount, `${message} (found ${failures.length})`, { diagnostic: false }))
      t.comment(formatFailures(failures, generateProject(failures[0].seed)));
  };
  const required = results.filter(({ expectation }) => expectation === "value");
  const maxRejectedCount = Math.floor(required.length * MAX_REJECTED_SHARE);
  t.ok(results.length > 0, `the seeds ${firstSeed}-${lastSeed} have cases`);
  t.strictSame(scriptErrors, [], "every script exits with 0");
  assertCaseCount(results.filter(isWrong), 0, "no task has a wrong result");
  assertCaseCount(
    required.filter(isRejected),
    maxRejectedCount,
    `at most ${maxRejectedCount} of the ${required.length} tasks that must work are rejected`,
  );
});
