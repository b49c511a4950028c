import assert from "node:assert/strict";
import t from "tap";
import { currentTask } from "tsworker";
import { localCluster } from "./support/local.ts";
import { script } from "./support/processes.ts";
import { range, tempFolder } from "./support/setup.ts";

const { cluster } = await localCluster(t, { cores: 2 });

const drawNumber = () => currentTask().random();
const drawList = () => [currentTask().random()];
const createSeededClient = async (seed = 7) => (await cluster.client()).with({ seed });
const mapDraws = (client, count) => client.gather(client.map(drawNumber, range(count)));
const expected = await mapDraws(await createSeededClient(), 300);

await t.test("the sequence is the same in every release", () => {
  assert.deepEqual(expected.slice(0, 2), [0.28845283251667, 0.26735731057955514]);
  return Promise.resolve();
});

await t.test("submit, map, stream and reduce give a task the sequence of its index", async () => {
  const client = await createSeededClient();
  const submitted = await client.gather(range(10).map(() => client.submit(drawNumber)));
  const streamed = await Array.fromAsync(client.stream(drawNumber, range(40)));
  const reduced = await client.reduce(drawList, range(200), (left, right) => left.concat(right));
  assert.deepEqual([...submitted, ...streamed, ...reduced, ...(await mapDraws(client, 50))], expected);
});

await t.test("unseeded tasks take no index, and other seeds give other sequences", async () => {
  const client = await cluster.client();
  const unseeded = await mapDraws(client, 3);
  assert.deepEqual(await mapDraws(client.with({ seed: 7 }), 3), expected.slice(0, 3));
  const others = await Promise.all([8, "7"].map(async (seed) => mapDraws(await createSeededClient(seed), 3)));
  const repeated = await mapDraws(await cluster.client(), 3);
  assert.equal(new Set([...expected, ...unseeded, ...repeated, ...others.flat()]).size, 312);
});

await t.test("the order in which streams are consumed changes no sequence", async () => {
  const runStreams = async (isReversed) => {
    const client = await createSeededClient();
    const streams = range(2).map(() => client.stream(drawNumber, range(20).values()));
    const last = client.submit(drawNumber);
    const results = [];
    for (const index of isReversed ? [1, 0] : [0, 1]) results[index] = await Array.fromAsync(streams[index]);
    return [...results.flat(), await last];
  };
  const draws = await runStreams(false);
  assert.deepEqual(await runStreams(true), draws);
  assert.deepEqual(draws.slice(0, 20), expected.slice(0, 20));
  assert.equal(new Set(draws).size, 41);
});

await t.test("combine has reproducible sequences too", async () => {
  const combine = (left, right) => left + right * currentTask().random();
  const runReduce = async () => (await createSeededClient()).reduce(drawNumber, range(50), combine);
  assert.equal(await runReduce(), await runReduce());
});

await t.test("a retry repeats the sequence, whatever the arguments are", async () => {
  const client = (await createSeededClient()).with({ retries: 1 });
  const drawOnRetry = (bytes, { size }) => {
    const { random, attempt } = currentTask();
    const draw = random();
    if (attempt === 1) throw new Error("first attempt");
    return [draw, bytes.length + size];
  };
  const scattered = client.scatter({ size: 1 });
  assert.deepEqual(await client.submit(drawOnRetry, new Float64Array(100_000), scattered), [expected[0], 100_001]);
});

await t.test("an actor's constructor and each of its calls is a task", async () => {
  class Sampler {
    first = currentTask().random();
    draw() {
      return [this.first, currentTask().random()];
    }
  }
  await using sampler = (await createSeededClient()).actor(Sampler);
  assert.deepEqual(await sampler.draw(), expected.slice(0, 2));
});

await t.test("subtasks are seeded by their parent, or by a seed of their own", async () => {
  const drawInSubtasks = (options) => {
    const client = currentTask().client.with(options);
    return client.gather(client.map(drawNumber, [0, 1]));
  };
  const runParents = async () => {
    const client = await createSeededClient();
    return (await client.gather(client.map(drawInSubtasks, [{}, {}]))).flat();
  };
  const draws = await runParents();
  assert.deepEqual(await runParents(), draws);
  assert.equal(new Set([...draws, ...expected]).size, 304);
  assert.deepEqual(await (await cluster.client()).submit(drawInSubtasks, { seed: 7 }), expected.slice(0, 2));
});

await t.test("numbers are uniform in [0, 1) and use all 53 bits", async () => {
  const client = await createSeededClient();
  const draws = await client.submit(() => Float64Array.from({ length: 100_000 }, currentTask().random));
  assert.ok(draws.every((draw) => draw >= 0 && draw < 1 && Number.isInteger(draw * 2 ** 53)));
  const getShare = (predicate) => draws.filter(predicate).length / draws.length;
  assert.ok(Math.abs(getShare((draw) => draw < 0.25) - 0.25) < 0.01);
  assert.ok(Math.abs(getShare((draw) => (draw * 2 ** 53) % 2 === 1) - 0.5) < 0.01);
});

await t.test("a checkpoint serves a result only for the same seed and index", async (t) => {
  const directory = tempFolder(t);
  const source = `
    await using cluster = new LocalCluster({ cores: 1 });
    const client = (await cluster.client()).with({ seed: Number(process.env.SEED), checkpoint: ${JSON.stringify(directory)} });
    const draw = () => (console.error("ran"), currentTask().random());
    console.log(JSON.stringify(await client.gather(client.map(draw, Array(Number(process.env.COUNT)).fill(0)))));`;
  const runScript = async (seed, count) => {
    const { stdout, stderr } = await script(t, source, { env: { SEED: seed, COUNT: count } }).ended;
    return { draws: JSON.parse(stdout), runCount: stderr.match(/ran\n/g)?.length };
  };
  assert.deepEqual(await runScript(7, 2), { draws: expected.slice(0, 2), runCount: 2 });
  assert.deepEqual(await runScript(7, 3), { draws: expected.slice(0, 3), runCount: 1 });
  assert.equal((await runScript(8, 3)).runCount, 3);
});

await t.test("a seed must be a finite number or a string", async () => {
  const client = await cluster.client();
  for (const seed of [NaN, {}, null]) assert.throws(() => client.with({ seed }), { code: "INVALID_OPTION" });
});
