import assert from "node:assert/strict";
import { findPossibleWrites, Script } from "@tsworker/serialization";
import t from "tap";
import { compileProject, createProgram, FORMATS } from "../support/mutation-projects.ts";

const ROWS = { depth: 2, objectKeys: new Set() };
const TABLE = "export const table = Array.from({ length: 9 }, (_, id) => ({ id, name: 'a' }));";

/** The source lines of the writes, with their flags. */
function findWrites(sources, format, name = format === "tsc" ? "exports.table" : "table", shape = ROWS) {
  const program = createProgram(compileProject(sources, format), format === "esm");
  return findPossibleWrites(program, program.scripts[0], name, shape).map(({ script, offset, key, runsAtLoad }) => ({
    text: script.source.slice(offset).split("\n")[0].slice(0, 80),
    key,
    runsAtLoad,
  }));
}

const READ_ONLY_PROJECTS = [
  {
    data: `${TABLE} const byName = {}; for (const row of table) byName[row.name] = row; export const getId = (name) => byName[name].id;`,
  },
  {
    data: `${TABLE} export const getRow = (i) => table[i];`,
    main: "import { getRow } from './data'; send(getRow(1).id, getRow(2).name.trim());",
  },
  {
    data: TABLE,
    index: "export * from './data';",
    main: "import * as all from './index'; send(all.table.length, all.table.map((row) => row.id));",
  },
  {
    data: TABLE,
    index: "export { table as rows } from './data';",
    main: "import { rows } from './index'; console.log(rows, JSON.stringify(rows), Object.keys(rows));",
  },
  {
    data: TABLE,
    score: "export function score({ id }) { return id; }",
    main: "import { table } from './data'; import { score } from './score'; send(table.map(score), score(table[0]));",
  },
  {
    data: TABLE,
    main: "import { table } from './data'; const found = []; for (const row of table) if (row.id) found.push(row); send([...found].sort((a, b) => a.id - b.id)[0].id);",
  },
  {
    data: TABLE,
    main: "import { table } from './data'; send(table.reduce((best, row) => (row.id > best.id ? row : best)).id, { ...table[0] });",
  },
  { data: TABLE, main: "async function main() { const { table } = await import('./data'); send(table[0].id); }" },
  {
    data: `${TABLE} export const getRow = (i) => table[i];`,
    main: `import { LocalCluster } from 'tsworker'; import { table, getRow } from './data';
      async function run(client) { await client.map(getRow, table); client.with({}).submit(() => table[0]); }
      async function main() { const cluster = new LocalCluster(); await run(await cluster.client()); }`,
  },
  { data: "import { readFileSync } from 'node:fs'; export const table = JSON.parse(readFileSync('a', 'utf8'));" },
  {
    data: "import fs from 'node:fs'; export const table = fs.readFileSync('a', 'utf8').trim().split('\\n').map((line) => ({ id: parse(line) }));",
  },
  { data: "const range = (n) => [...Array(n).keys()]; export const table = range(9).map((id) => ({ id }));" },
  {
    data: "import { other } from './other'; export const table = [...other].filter((row) => row.id);",
    other: "export const other = [{ id: 1 }];",
  },
];

const WRITING_PROJECTS = [
  { data: `${TABLE} export const getRow = (i) => table[i];`, main: "import { getRow } from './data'; getRow(1).id++;" },
  { data: TABLE, main: "import { table } from './data'; import { shuffle } from 'lodash'; shuffle(table);" },
  { data: TABLE, main: "import * as data from './data'; send(data);" },
  { data: TABLE, main: "import(name).then((module) => module.table.pop());" },
  { data: TABLE, main: "import { table } from './data'; pool.submit(table);" },
  { data: TABLE, main: "import { table } from './data'; eval(code); send(table.length);" },
  { data: `${TABLE} register(table);` },
  { data: "export let table = []; export const reset = () => { table = []; };" },
  { data: "import { load } from 'csv'; export const table = load();" },
  { data: "const other = [{ id: 1 }]; export const table = [...other]; export const bump = () => other[0].id++;" },
  { data: "const row = { id: 1 }; export const table = []; table.push(row); export const bump = () => row.id++;" },
  {
    data: "import { other } from './other'; export const table = other.slice();",
    other: "export const other = [{ id: 1 }]; export const bump = () => other[0].id++;",
  },
  { data: `${TABLE} export const lazy = table.values().map((row) => row.id++);` },
  { data: `${TABLE} setTimeout(() => table.pop());` },
];

for (const format of FORMATS) {
  t.test(`${format}: a table that is only read has no possible write`, async () => {
    for (const sources of READ_ONLY_PROJECTS)
      assert.deepEqual(findWrites(sources, format), [], JSON.stringify(sources));
  });

  t.test(`${format}: a write or an escape is found, and does not count as part of loading`, async () => {
    for (const sources of WRITING_PROJECTS)
      assert.ok(
        findWrites(sources, format).some(({ runsAtLoad }) => !runsAtLoad),
        JSON.stringify(sources),
      );
  });

  t.test(`${format}: code that fills a table while its module loads runs at load`, async () => {
    for (const data of [
      "export const table = []; for (let id = 0; id < 9; id++) table.push({ id });",
      "export const table = []; [1, 2].forEach((id) => { table[id] = { id }; });",
      "export const table = new Map(); (() => { for (let id = 0; id < 9; id++) table.set(id, { id }); })();",
      "function build(n) { const rows = []; for (let id = 0; id < n; id++) rows.push({ id }); return rows; } export const table = build(9);",
    ]) {
      const writes = findWrites({ data }, format);
      assert.ok(writes.length > 0 && writes.every(({ runsAtLoad }) => runsAtLoad), JSON.stringify([data, writes]));
    }
  });
}

t.test("a named assignment reports its position and key", async () => {
  const sources = { data: "export default { steps: 1 };", main: "import config from './data';\nconfig.steps = 2;" };
  assert.deepEqual(findWrites(sources, "esm", "default", { depth: 1, objectKeys: new Set() }), [
    { text: "config.steps = 2;", key: "steps", runsAtLoad: false },
  ]);
});

t.test("hand-written CommonJS is followed", async () => {
  const table = "const table = [{ id: 1 }];";
  const cases = [
    [
      false,
      "table",
      `${table} module.exports = { table, getRow: (i) => table[i] };`,
      "const data = require('./data'); if (require.main === module) send(data.getRow(0).id);",
    ],
    [
      true,
      "table",
      `${table} module.exports = { table, clear() { this.table.pop(); } };`,
      "require('./data').clear();",
    ],
    [true, "table", `${table} module.exports = (i) => table[i];`, "require('./data')(0).id++;"],
    [true, "table", `${table} exports.table = table;`, "send(require.cache);"],
    [
      false,
      "table",
      `${table} exports.read = (row) => row.id; exports.run = () => exports.read(table[0]);`,
      "require('./data').run();",
    ],
    [
      true,
      "table",
      `${table} exports.read = (row) => row.id; exports.run = () => exports.read(table[0]);`,
      "require('./data')[name] = send;",
    ],
    [false, "exports.table", "exports.table = [{ id: 1 }];", "const { table } = require('./data'); send(table[0].id);"],
    [true, "exports.table", "exports.table = [{ id: 1 }];", "require('./data').table = [];"],
    [true, "exports.table", "const api = { table: [] }; module.exports = api; api.clear = () => api.table.pop();", ""],
    [false, "exports", "module.exports = [{ id: 1 }];", "send(require('./data')[0].id);"],
    [true, "exports", "module.exports = [{ id: 1 }];", "require('./data')[0].id++;"],
  ];
  for (const [isWritten, name, data, main] of cases) {
    const writes = findWrites({ data, main }, "commonjs", name);
    assert.equal(writes.length > 0, isWritten, JSON.stringify([data, main, writes]));
  }
});

t.test("an unknown name or a script that cannot be parsed proves nothing", async () => {
  assert.equal(findWrites({ data: TABLE }, "esm", "missing").length, 1);
  const program = createProgram({ data: TABLE }, true);
  program.scripts.push(new Script("/project/broken", "not JavaScript", true));
  assert.equal(findPossibleWrites(program, program.scripts[0], "table", ROWS).length, 1);
});
