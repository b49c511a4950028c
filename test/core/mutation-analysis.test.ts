import assert from "node:assert/strict";
import vm from "node:vm";
import { findPossibleWrites, getReadOnlyDepth } from "@tsworker/serialization";
import t from "tap";
import { createRandom, generateData, generateStatements, generateType, PRELUDE } from "../support/mutation-programs.ts";
import { compileProject, createProgram, FORMATS, generateProject, loadProject } from "../support/mutation-projects.ts";
import { takeSnapshot } from "../support/take-snapshot.ts";

const CASE_COUNT = Number(process.env.MUTATION_CASE_COUNT ?? 600);

const getFirst = (list) => list[0];
const clearList = (list) => list.fill(0);

t.test("the read-only depth ends at the first level that is mutated or escapes", async () => {
  const cases = [
    [Infinity, (data) => data.length + data[0].x],
    [Infinity, () => 1],
    [1, (data) => data[0]],
    [2, (data) => data[0].x],
    [1, (data) => getFirst(data)],
    [Infinity, (data) => data.map((item, index) => item * index)],
    [2, (data) => data.filter((row) => row.x > 0).map((row) => row.y)],
    [1, (data) => void data[0].x++],
    [1, (data) => void [...data].forEach(([, row]) => row.count++)],
    [0, (data) => clearList(data)],
    [0, (data) => data],
    [0, (data) => data.sort()],
    [0, (data) => void (data[0] += 1)],
    [0, (data, other) => other(data)],
    [0, (data) => void data.constructor],
    [0, (data) => void data.__proto__],
    [0, vm.runInThisContext("(data) => void eval('data.pop()')")],
    [1, (data) => data.map((row) => clearList(row))],
    [1, (...args) => args[0][0]],
  ];
  for (const [expected, fn] of cases) assert.equal(getReadOnlyDepth(fn, 0), expected, String(fn));
});

t.test("the benchmarks' shared values need no comparison", async () => {
  const table = new Float64Array(100);
  const readTable = (index) => table[index];
  assert.ok(takeSnapshot(table, getReadOnlyDepth(readTable, "table")).entries.length === 0);
  const readRow = (index, rows) => globalThis.busy(rows[index].ms);
  assert.ok(takeSnapshot([{ ms: 1 }], getReadOnlyDepth(readRow, 1)).entries.length === 0);
});

t.test("a snapshot compares whatever the analysis does not cover", async () => {
  class Counter {
    #count = 0;
    has() {
      return this.#count++;
    }
  }
  const row = { count: 0 };
  const cases = [
    [[new Counter()], (data) => void data[0].has()],
    [{ row, nested: { inner: { row } } }, (data) => void data.nested.inner.row.count++],
    [Object.assign(new Array(100).fill(0), { header: { count: 0 } }), (data) => void data.header.count++],
    [Object.assign([0], { label: "a" }), (data) => void (data.label = "b")],
    [[], (data) => void data.push(1)],
    [Buffer.alloc(4), (data) => void data.slice().fill(1)],
    [
      {
        count: 0,
        get next() {
          return this.count++;
        },
      },
      (data) => void data.next,
    ],
  ];
  for (const [data, mutate] of cases) {
    const snapshot = takeSnapshot(data, getReadOnlyDepth(mutate, 0));
    assert.equal(snapshot.findChange(), undefined, String(mutate));
    mutate(data);
    assert.equal(snapshot.findChange()?.name, "data", String(mutate));
  }
});

t.test("a snapshot limited by the analysis finds every change that a full snapshot finds", async (t) => {
  const counts = { mutated: 0, readOnly: 0, proved: 0 };
  for (let seed = 0; seed < CASE_COUNT; seed++) {
    const random = createRandom(seed);
    const [type, isWrite, isCaptured] = [generateType(random), random.chance(0.6), random.chance(0.5)];
    const statements = generateStatements(random, "data", type, isWrite);
    const source = `(() => { "use strict"; ${PRELUDE} const data = ${generateData(type)};
      return [data, (${isCaptured ? "" : "data"}) => { ${statements} }]; })()`;
    const [data, fn] = vm.runInThisContext(source);
    const [full, limited] = [0, getReadOnlyDepth(fn, isCaptured ? "data" : 0)].map((depth) =>
      takeSnapshot(data, depth),
    );
    try {
      fn(data);
    } catch (error) {
      // A callback may find that an earlier call has removed or frozen its data.
      if (!isWrite) throw new Error(`seed ${seed}: ${statements}`, { cause: error });
    }
    assert.equal(limited.findChange()?.name, full.findChange()?.name, `seed ${seed}: ${statements}`);
    if (full.findChange()) counts.mutated++;
    if (!isWrite) counts.readOnly++;
    if (!isWrite && limited.entries.length === 0) counts.proved++;
  }
  t.comment(JSON.stringify(counts));
  assert.ok(counts.mutated > 0.5 * CASE_COUNT && counts.proved > 0.5 * counts.readOnly, JSON.stringify(counts));
});

t.test("a program whose data changes has a possible write", async (t) => {
  const counts = { mutated: 0, readOnly: 0, proved: 0 };
  for (let seed = 0; seed < CASE_COUNT / 2; seed++) {
    const random = createRandom(seed);
    const [type, isWrite, format] = [generateType(random), random.chance(0.6), random.pick(FORMATS)];
    const sources = generateProject(random, type, isWrite);
    const compiled = compileProject(sources, format);
    const require = loadProject(format === "esm" ? compileProject(sources, "tsx") : compiled);
    const { run } = require("./main");
    const snapshot = takeSnapshot(require("./data").table, 0);
    try {
      run();
    } catch (error) {
      if (!isWrite) throw new Error(`seed ${seed}: ${JSON.stringify(sources)}`, { cause: error });
    }
    const program = createProgram(compiled, format === "esm");
    const shape = { depth: type.length, objectKeys: new Set(type.includes("object") ? ["left", "right"] : []) };
    const writes = findPossibleWrites(program, program.scripts[0], format === "tsc" ? "exports.table" : "table", shape);
    const isProved = writes.every(({ runsAtLoad }) => runsAtLoad);
    if (snapshot.findChange()) counts.mutated++;
    assert.ok(!isProved || !snapshot.findChange(), `seed ${seed}, ${format}: ${JSON.stringify(sources)}`);
    if (!isWrite) counts.readOnly++;
    if (!isWrite && isProved) counts.proved++;
  }
  t.comment(JSON.stringify(counts));
  assert.ok(counts.mutated > 0.25 * CASE_COUNT && counts.proved > 0.5 * counts.readOnly, JSON.stringify(counts));
});
