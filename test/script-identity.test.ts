import assert from "node:assert/strict";
import t from "tap";
import { runComparisonScript } from "./support/local-comparison.ts";
import { script, start } from "./support/processes.ts";

const CONSTANTS = `
  const Outcome = Object.freeze({ CONVERGED: { name: "converged" }, DIVERGED: { name: "diverged" } });
  const Marker = { FIRST: {}, SECOND: {} };
  class Unit { #factor; constructor(factor) { this.#factor = factor; } scale(by) { this.#factor *= by; return this; } }
  const METRE = new Unit(1);
  const STRATEGIES = [{ run: (x) => x + 1, tags: new Set(["a"]) }];
  const solve = (index) => (index % 2 === 0 ? Outcome.CONVERGED : Outcome.DIVERGED);`;

t.test("a constant of the script keeps its identity in results and through futures", (t) =>
  runComparisonScript(
    t,
    {},
    `${CONSTANTS}
    assert.equal(await client.submit(solve, 0), Outcome.CONVERGED);
    const [whole, { marker }, unit, strategy] = await client.submit(() => [Outcome, { marker: Marker.SECOND }, METRE, STRATEGIES[0]]);
    assert.equal(whole, Outcome);
    assert.equal(marker, Marker.SECOND);
    assert.equal(unit, METRE);
    assert.equal(strategy, STRATEGIES[0]);
    assert.equal(await client.submit((outcome) => outcome, Outcome.DIVERGED), Outcome.DIVERGED);
    assert.equal(await client.submit((outcome) => outcome, client.submit(solve, 0)), Outcome.CONVERGED);

    const isConverged = (outcome) => outcome === Outcome.CONVERGED;
    assert.deepEqual(await client.gather(client.map(isConverged, client.map(solve, [0, 1, 2]))), [true, false, true]);
    assert.equal(await client.submit((a, b) => a === b, client.submit(solve, 0), client.submit(solve, 2)), true);
    const large = client.submit(() => Array.from({ length: 50_000 }, (_, index) => solve(index)));
    assert.equal(await client.submit((outcomes) => outcomes.filter(isConverged).length, large), 25_000);`,
  ),
);

t.test("a constant that a task or the script has mutated arrives as a copy", (t) =>
  runComparisonScript(
    t,
    {},
    `${CONSTANTS}
    const selection = { marker: Marker.FIRST };
    await client.submit(() => void [Outcome, Marker, METRE, selection]);
    const rename = (outcome) => Object.assign(outcome, { name: "renamed" });
    assert.deepEqual(await client.submit(rename, Outcome.CONVERGED), { name: "renamed" });
    assert.notEqual(await client.submit((unit) => unit.scale(2), METRE), METRE);
    assert.notEqual(await client.submit((marker) => Object.freeze(marker), Marker.FIRST), Marker.FIRST);
    assert.equal(Object.isFrozen(Marker.FIRST), false);
    const reselected = await client.submit((own, marker) => Object.assign(own, { marker }), selection, Marker.SECOND);
    assert.equal(reselected.marker, Marker.SECOND);

    const renamed = [0, 1].map(() => client.submit(rename, Outcome.CONVERGED));
    assert.equal(await client.submit((a, b) => a === b, ...renamed), false);
    const source = { draw: ((state) => () => state++)(0) };
    await client.submit(() => typeof source);
    assert.equal((await client.submit((own) => (own.draw(), own), source)).draw(), 1);

    const renameAndRead = (outcome, name) => ((outcome.name += name), Outcome.CONVERGED.name);
    const converged = client.submit(solve, 0);
    for (const name of ["1", "2"]) assert.equal(await client.submit(renameAndRead, converged, name), "converged" + name);

    const pending = client.submit(solve, 1);
    Outcome.DIVERGED.name = "changed";
    assert.deepEqual(await pending, { name: "diverged" });
    assert.equal(Outcome.CONVERGED.name, "converged");`,
  ),
);

t.test("a result that a checkpoint restores holds the script's constant", async (t) => {
  const { folder, ended } = script(
    t,
    `${CONSTANTS}
    await using cluster = new LocalCluster({ cores: 1 });
    const client = (await cluster.client()).with({ checkpoint: "results" });
    const { outcome, runId } = await client.submit(() => ({ outcome: Outcome.DIVERGED, runId: Math.random() }));
    console.log(outcome === Outcome.DIVERGED, runId);`,
  );
  const { stdout, stderr } = await ended;
  assert.match(stdout, /^true 0\./, stderr);
  assert.equal((await start(t, process.execPath, ["main.mjs"], { cwd: folder }).ended).stdout, stdout);
});

const FACTORIES = `
  function createGenerator(state) { return () => (state = (state * 48271) % 2147483647); }
  function createCounter() { let count = 0; return { increment: () => ++count, read: () => count }; }
  const drawTwice = (random) => [random(), random()];`;

t.test("a task may update the private variables of a closure that is its argument", (t) =>
  runComparisonScript(
    t,
    { "random.mjs": `export function createSequence(seed) { let next = seed * 2; return () => next++; }` },
    `import { createSequence } from "./random.mjs";
    ${FACTORIES}
    function createShifter(seed) { const words = Uint32Array.of(seed, 7); words[1] += seed; return () => (words[0] += words[1]); }
    function createPairs(random) {
      let spare = null;
      return () => { if (spare === null) return (spare = random()) + 1; const value = spare; spare = null; return value; };
    }
    const drawThrice = (random) => [random(), random(), random()];
    for (const create of [createGenerator, createSequence, createShifter, (seed) => createPairs(createGenerator(seed))]) {
      assert.deepEqual(await client.submit(drawThrice, create(42)), drawThrice(create(42)));
      assert.deepEqual(await client.gather(client.map(drawThrice, [1, 1].map(create))), [1, 1].map(create).map(drawThrice));
    }
    assert.equal(await client.submit((counter) => (counter.increment(), counter.read()), createCounter()), 1);`,
  ),
);

t.test("a closure argument fails if the script or another task would miss its write", (t) =>
  runComparisonScript(
    t,
    {},
    `${FACTORIES}
    const assertWriteRejected = (callback) => assertRejected("CAPTURE_CHANGED", drawTwice, callback);
    let total = 0;
    await assertWriteRejected(() => total++);
    async function countCalls() { let count = 0; await assertWriteRejected(() => count++); return count; }
    await countCalls();
    await assertWriteRejected(createCounter().increment);
    const rows = [];
    await assertWriteRejected(((target) => () => target.push(1))(rows));
    function createLog() { const lines = []; return { lines, add: () => lines.push(1) }; }
    await assertWriteRejected(createLog().add);
    const captured = createGenerator(1);
    await assertWriteRejected(() => captured());
    const reused = createGenerator(1);
    await client.submit(drawTwice, reused);
    await assertWriteRejected(reused);`,
  ),
);
