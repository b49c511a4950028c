import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";
import { build } from "esbuild";
import { getOutcome } from "./outcome.ts";

/**
 * Returns the outcome of each case's local call. For each case it evaluates the project in a new context, runs the
 * script up to that call with the other tasks omitted, and calls the function there. The modules must be on disk.
 */
export async function computeExpectedOutcomes(project, directory) {
  const entryPath = join(directory, `oracle-${project.seed}.${project.format}`);
  writeFileSync(entryPath, `${project.declarations}\nglobalThis.runSteps = async () => {\n${project.steps}\n};`);
  // Node cannot unload an ES module, and a bundle can be evaluated any number of times.
  const { outputFiles } = await build({ entryPoints: [entryPath], bundle: true, write: false, logLevel: "silent" });
  const bundle = new Script(outputFiles[0].text);
  const outcomes = [];
  for (const target of project.cases) {
    const { globals, outcome } = createReplay(project, target);
    bundle.runInNewContext(globals);
    await assert.rejects(globals.runSteps(), (error) => error === STOP_REPLAY, `Seed ${project.seed} is invalid.`);
    const expected = await outcome;
    // NaN, undefined or an unplanned error is a generator bug, and could equal a wrong result.
    assert.match(
      expected.value ?? expected.error,
      /^(RangeError: Generated: )?([[\],\d]|true)+$/,
      `Seed ${project.seed} is invalid: the local call ${target.label} gave ${JSON.stringify(expected)}.`,
    );
    outcomes.push(expected);
  }
  return outcomes;
}

const STOP_REPLAY = Symbol("The replay reached its target case.");

/** The globals with which a script runs only the `target` case, and a promise of that case's outcome. */
function createReplay(project, target) {
  const { promise, resolve } = Promise.withResolvers();
  let skipCount = target.index;
  const client = {
    submit: (task, ...args) => task(...args),
    map: (task, items, ...sharedArgs) => task(items[skipCount], ...sharedArgs),
  };

  function recordCall(label, futureCount, call, describe) {
    if (label === target.label) {
      if (skipCount < futureCount) {
        resolve(getOutcome(Promise.try(call), describe));
        // Later statements must not run, because an async task reads its state after an await.
        throw STOP_REPLAY;
      }
      skipCount -= futureCount;
    }
    // The value of a dependency replaces its future.
    return project.cases.find((other) => other.label === label).isDependency ? call() : undefined;
  }

  const globals = { client0: client, client1: client, recordCall, waitForOutcomes: () => {}, setImmediate };
  return { globals, outcome: promise };
}
