import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { GraphReader, serialize } from "@tsworker/serialization";
import * as fc from "fast-check";
import t from "tap";
import { sourceOf } from "../../packages/client/src/checkpoint/results.ts";
import { encodeBlock, encodeFileHeader } from "../../packages/client/src/checkpoint/store/format.ts";
import { findBlocks, readRecords } from "../../packages/client/src/checkpoint/store/format.ts";
import { decodeTree, digestOf, encodeTree, Unreadable } from "../../packages/client/src/checkpoint/tree.ts";
import { readValue } from "../../packages/client/src/checkpoint/values/read.ts";
import { writeValue } from "../../packages/client/src/checkpoint/values/write.ts";

const RUNS = { seed: Number(process.env.TSWORKER_SEED ?? 1), numRuns: Number(process.env.TSWORKER_FUZZ_RUNS ?? 1000) };

const SAMPLES = join(import.meta.dirname, "../fixtures/checkpoint/format-1");
const sample = readFileSync(join(SAMPLES, readdirSync(SAMPLES)[0]));

const anything = fc.anything({
  ...{ withBigInt: true, withBoxedValues: true, withDate: true, withMap: true, withSet: true },
  ...{ withNullPrototype: true, withSparseArray: true, withTypedArray: true, withUnicodeString: true },
});

const bytesOf = (value) => Buffer.concat(writeValue(serialize(value, "value"), () => []));
const valueOf = (bytes) => new GraphReader(readValue(sourceOf(bytes), anyCode), {}).read();

/** Follows every reference that stored code can hold. */
function anyCode([tag, first, second, third], parts) {
  if (tag === "constant") return [parts.at(first), parts.packedApart(third)];
  return tag === "encoded" ? [parts.packedApart(second)] : [];
}

/** What a file gives, as text, with the places of the blocks that it came from. */
function recordsIn(bytes) {
  const file = sourceOf(bytes);
  return findBlocks(file, "file").blocks.flatMap((block) => {
    const [start, end] = [block.tableAt - 58, block.tableAt + block.tableLength + block.bodyLength];
    try {
      return readRecords(file, block).map((record) => ({ start, end, record, text: textOf(block, record) }));
    } catch (error) {
      assert.ok(error instanceof Unreadable, error);
      return [];
    }
  });
}

const textOf = ({ group }, { item, number, value, marks }) => digestOf([group, item, number, value, marks]);

/** Replaces some bytes by others, which may be fewer or more. */
const splice = fc.record({ at: fc.nat(), removed: fc.nat(70), added: fc.uint8Array({ maxLength: 70 }) });
const flip = fc.record({ at: fc.nat(), byte: fc.nat(255) });

function spliced(bytes, { at, removed, added }) {
  const start = at % bytes.length;
  return Buffer.concat([bytes.subarray(0, start), added, bytes.subarray(start + removed)]);
}

function flipped(bytes, flips) {
  const copy = Buffer.from(bytes);
  for (const { at, byte } of flips) copy[at % copy.length] = byte;
  return copy;
}

const saved = recordsIn(sample);

t.test("a value is stored exactly, and its bytes depend on nothing else", async () => {
  fc.assert(
    fc.property(anything, (value) => {
      const bytes = bytesOf(value);
      const copy = valueOf(bytes);
      assert.deepStrictEqual(copy, value);
      assert.deepStrictEqual(bytesOf(copy), bytes);
    }),
    RUNS,
  );
  const otherNaN = new Float64Array(new BigUint64Array([0xfff8_0000_0000_0001n]).buffer)[0];
  assert.deepStrictEqual(bytesOf([otherNaN, "€ab".slice(1), 0.5 * 4]), bytesOf([NaN, "ab", 2]));
  assert.deepStrictEqual(bytesOf(Buffer.from("..ab").subarray(2)), bytesOf(Buffer.from("ab")));
});

t.test("Temporal values are stored exactly", { skip: !globalThis.Temporal }, async () => {
  const moments = [Temporal.Duration.from({ milliseconds: 1500 }), Temporal.Now.zonedDateTimeISO("Asia/Kathmandu")];
  const [duration, zoned] = valueOf(bytesOf(moments));
  assert.ok(duration.milliseconds === 1500 && zoned.equals(moments[1]));
});

t.test("a view that follows its buffer is stored exactly", async () => {
  const buffer = new ArrayBuffer(4, { maxByteLength: 8 });
  const [copy, following, fixed] = valueOf(bytesOf([buffer, new Uint8Array(buffer), new Uint8Array(buffer, 0, 4)]));
  copy.resize(8);
  assert.deepEqual([following.length, fixed.length], [8, 4]);
});

t.test("values that a task can tell apart have different bytes", async () => {
  const part = {};
  const values = [
    ...[
      0,
      -0,
      "0",
      0n,
      Object(0),
      [0],
      new Set([0]),
      new Date(0),
      null,
      undefined,
      "\ud800",
      "\ud801",
      "\ufffd",
      "\u0141",
    ],
    ...["A", [], [undefined], new Array(1), {}, Object.create(null), { a: undefined }, { a: 1, b: 2 }, { b: 2, a: 1 }],
    ...[[part, part], [{}, {}], ["a", "b"], ["ab"], ["bigint", "0"], new Map([["a", 1]]), { a: 1 }],
    ...[new Uint8Array(1), new Int8Array(1), Buffer.alloc(1), Object.assign(new Uint8Array(1), { unit: "m" })],
  ];
  assert.equal(new Set(values.map((value) => bytesOf(value).toString("hex"))).size, values.length);
});

t.test("a value of any depth is stored", async () => {
  let list = null;
  for (let index = 0; index < 20_000; index++) list = { list };
  const bytes = bytesOf(list);
  assert.ok(bytesOf(valueOf(bytes)).equals(bytes));
});

t.test("a file that is cut anywhere keeps its whole blocks, and is not damaged", async () => {
  fc.assert(
    fc.property(fc.nat(sample.length), (length) => {
      const cut = sample.subarray(0, length);
      assert.equal(findBlocks(sourceOf(cut), "file").isDamaged, false);
      assert.deepEqual(
        recordsIn(cut).map(({ text }) => text),
        saved.filter(({ end }) => end <= length).map(({ text }) => text),
      );
    }),
    { ...RUNS, numRuns: RUNS.numRuns / 4 },
  );
});

t.test("damage makes up no record, and a wrong byte costs only its block", async () => {
  const texts = new Set(saved.map(({ text }) => text));
  // Most of the sample is one body, which the digest in its record protects.
  const starts = fc.constantFrom(0, ...saved.map(({ start }) => start));
  const inTables = starts.chain((start) => fc.integer({ min: start, max: start + 120 }));
  fc.assert(
    fc.property(inTables, flip, splice, (at, { byte }, change) => {
      assert.ok(recordsIn(spliced(sample, { ...change, at })).every(({ text }) => texts.has(text)));
      const left = new Set(recordsIn(flipped(sample, [{ at, byte }])).map(({ text }) => text));
      const place = at % sample.length;
      assert.ok([...left].every((text) => texts.has(text)));
      assert.ok(saved.every(({ start, end, text }) => left.has(text) || (start <= place && place < end)));
    }),
    { ...RUNS, numRuns: RUNS.numRuns / 4 },
  );
});

t.test("nonsense under a right checksum is read or refused, and never hangs", async (t) => {
  const values = saved.flatMap(({ record: { value } }) => (value instanceof Uint8Array ? [value] : []));
  const leaves = (tree) => (Array.isArray(tree) ? tree.flatMap((part, at) => [[tree, at], ...leaves(part)]) : []);
  const oddity = fc.oneof(
    fc.constantFrom(
      null,
      undefined,
      -1,
      2 ** 32 - 1,
      2 ** 53,
      NaN,
      "code",
      "Array",
      "Buffer",
      "length",
      "__proto__",
      [],
    ),
    fc.nat(4).map((number) => [number]),
  );
  const counts = { read: 0, refused: 0 };
  const attempt = (bytes) => {
    try {
      readValue(sourceOf(bytes), anyCode);
      counts.read += 1;
    } catch (error) {
      assert.ok(error instanceof Error);
      counts.refused += 1;
    }
  };
  const changes = [fc.array(flip, { minLength: 1, maxLength: 3 }), splice, fc.nat(), oddity];
  fc.assert(
    fc.property(fc.constantFrom(...values), ...changes, (bytes, flips, change, place, odd) => {
      attempt(flipped(bytes, flips));
      attempt(spliced(bytes, change));

      const end = 4 + bytes.readUInt32LE();
      const tree = decodeTree(bytes.subarray(4, end));
      const [list, at] = leaves(tree)[place % leaves(tree).length];
      list[at] = odd;
      const edited = encodeTree(tree);
      attempt(Buffer.concat([Buffer.from(Uint32Array.of(edited.length).buffer), edited, bytes.subarray(end)]));

      const [header, table] = encodeBlock(digestOf(0), [{ item: "x", number: 0, value: bytes, marks: ["m"] }], 0);
      const wrong = flipped(table, flips);
      header.writeUInt32LE(crc32(wrong), 50);
      header.writeUInt32LE(crc32(header.subarray(0, 54)), 54);
      assert.ok(recordsIn(Buffer.concat([encodeFileHeader(), header, wrong])).length <= 1);
    }),
    RUNS,
  );
  assert.ok(counts.read > 0 && counts.refused > 0);
  t.comment(JSON.stringify(counts));
  assert.throws(() => decodeTree(Buffer.from("0801000000".repeat(100_000), "hex")), Unreadable);
});

t.test("a file of a later format is refused, naming both", async () => {
  const header = encodeFileHeader();
  header.writeUInt32LE(2, 20);
  header.writeUInt32LE(crc32(header.subarray(0, 24)), 24);
  const message = /next.results has format 2, and this tsworker reads format 1/;
  assert.throws(() => findBlocks(sourceOf(header), "next.results"), { code: "INVALID_OPTION", message });
});
