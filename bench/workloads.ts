// What is timed, through the public API. Each workload returns its size as counted from its results.
import { currentTask, type Client, type Future, type LocalCluster } from "tsworker";
import type { WorkloadName } from "./sizes.ts";
import { range, sum } from "./table.ts";

const MIB = 2 ** 20;

const add = (a: number, b: number): number => a + b;
const one = (): number => 1;

function* count(limit: number): Generator<number> {
  for (let index = 0; index < limit; index++) yield index;
}

async function drain(results: AsyncIterable<unknown>): Promise<number> {
  let seen = 0;
  for await (const result of results) if (result) seen += 1;
  return seen;
}

function busy(ms: number): number {
  for (const endMs = performance.now() + ms; performance.now() < endMs;);
  return 1;
}

class Point {
  x: number;
  constructor(x: number) {
    this.x = x;
  }
  moved(): Point {
    return new Point(this.x + 1);
  }
}

const record = (id: number) => ({
  id,
  name: `row ${id}`,
  tags: ["a", "b", "c"],
  note: "n".repeat(700),
  values: range(30).map(Math.sqrt),
});

export async function largeResults(client: Client, n: number): Promise<number> {
  let mib = 0;
  while (mib < n) {
    const futures = client.map(() => new Uint8Array(64 * MIB).fill(1), range(Math.min(2, n / 64)));
    for (const bytes of await client.gather(futures)) mib += (bytes.at(-1)! * bytes.length) / MIB;
  }
  return mib;
}

export function workloads(
  cluster: LocalCluster,
  client: Client,
): Record<WorkloadName, (n: number) => PromiseLike<number>> {
  const total = async (futures: Future<number>[]): Promise<number> => sum(await client.gather(futures));
  const inPairs = <T>(leaves: Future<T>[], merge: (left: Future<T>, right: Future<T>) => Future<T>): Future<T> => {
    let level = leaves;
    while (level.length > 1) level = range(level.length / 2).map((at) => merge(level[2 * at]!, level[2 * at + 1]!));
    return level[0]!;
  };
  return {
    "map and gather": (n) => total(client.map(one, range(n))),
    "submit, nothing captured": (n) => total(range(n).map((x) => client.submit((y) => +(y >= 0), x))),
    "submit, a fresh closure each": (n) => total(range(n).map((x) => client.submit(() => +(x >= 0)))),
    "1 kB records, in and out": async (n) => {
      const rows = await client.gather(client.map((row) => ({ ...row, seen: 1 }), range(n).map(record)));
      return sum(rows.map(({ seen }) => seen));
    },
    "one task at a time": async (n) => {
      let done = 0;
      while (done < n) done = await client.submit((x) => x + 1, done);
      return done;
    },
    "a chain": (n) => range(n).reduce((last) => client.submit((x) => x + 1, last), client.scatter(0)),
    "a tree reduction": async (n) =>
      2 * (await inPairs(client.map(one, range(n / 2)), (left, right) => client.submit(add, left, right))),
    "1 ms tasks": (n) => total(client.map(() => busy(1), range(n))),
    "100 µs tasks": (n) => total(client.map(() => busy(0.1), range(n))),
    "64 MiB results, made and fetched": (n) => largeResults(client, n),
    "submit, two arguments": (n) => total(range(n).map((x) => client.submit(add, x + 1, -x))),
    "submit, one closure again and again": (n) => {
      const settings = { base: 1, label: "run" };
      const task = (x: number): number => add(settings.base, x - x);
      return total(range(n).map((x) => client.submit(task, x)));
    },
    "class instances, in and out": async (n) => {
      const points = range(n).map(() => new Point(0));
      return sum((await client.gather(client.map((point) => point.moved(), points))).map(({ x }) => x));
    },
    asCompleted: (n) => drain(client.asCompleted(client.map(one, range(n)))),
    stream: (n) => drain(client.stream(one, count(n))),
    reduce: (n) => client.reduce(one, count(n), add),
    "half of the tasks failing": async (n) => {
      const futures = client.map((x) => (x % 2 ? x : Promise.reject(new Error("odd"))), range(n));
      const outcomes = await client.gather(futures.map((future) => future.settled()));
      return 2 * outcomes.filter(({ status }) => status === "rejected").length;
    },
    "tasks sharing 32 MiB": (n) => {
      const table = new Float64Array(4 * MIB).fill(1);
      return total(client.map((x) => table[x]!, range(n)));
    },
    "1 ms tasks sharing 100,000 objects": (n) => {
      const rows = range(100_000).map(() => ({ ms: 1 }));
      return total(client.map((x, shared) => busy(shared[x]!.ms), range(n), rows));
    },
    "scatter, read by two tasks": async (n) => {
      const data = client.scatter(new Uint8Array(n * MIB).fill(1));
      return (await total(client.map((_, bytes) => bytes.length / MIB, [0, 1], data))) / 2;
    },
    "a tree of 4 MiB results": (n) => {
      const addFirsts = (left: Uint32Array, right: Uint32Array): Uint32Array =>
        new Uint32Array(MIB).fill(left[0]! + right[0]!);
      const leaves: Future<Uint32Array>[] = client.map(() => new Uint32Array(MIB).fill(4), range(n / 4));
      return client.submit(
        (sums) => sums[0]!,
        inPairs(leaves, (left, right) => client.submit(addFirsts, left, right)),
      );
    },
    "an all-to-all shuffle": async (n) => {
      const [parts, length] = [16, (n * MIB) / 256];
      const blocks = client.map(
        (bytes) => new Uint8Array(bytes).fill(1),
        range(parts).map(() => parts * length),
      );
      const cut = (block: Uint8Array, at: number, bytes: number): Uint8Array =>
        block.slice(at * bytes, (at + 1) * bytes);
      const join = (...pieces: Uint8Array[]): number => sum(pieces.map((piece) => piece[0]! * piece.length)) / MIB;
      return total(
        range(parts).map((at) => client.submit(join, ...blocks.map((block) => client.submit(cut, block, at, length)))),
      );
    },
    "setup, then a map": async (n) => {
      await using own = await cluster.client();
      own.setup(() => undefined);
      return await total(own.map(one, range(n)));
    },
    exec: async (n) =>
      sum((await client.gather(range(n).map(() => client.exec("true")))).map(({ exitCode }) => 1 - exitCode)),
    "actor calls": async (n) => {
      await using actor = client.actor(
        class {
          get = (): number => 1;
        },
      );
      return await total(range(n).map(() => actor.get()));
    },
    subtasks: (n) =>
      client.submit(async (size) => {
        const inner = currentTask().client;
        return sum(await inner.gather(inner.map(one, range(size))));
      }, n),
    "subtasks, nested": (n) => {
      const descend = async (depth: number): Promise<number> =>
        depth === 0 ? 0 : 1 + (await currentTask().client.submit(descend, depth - 1));
      return client.submit(descend, n);
    },
    "retries, priority and timeout": (n) =>
      total(client.with({ retries: 2, priority: 1, timeout: "1m" }).map(one, range(n))),
    "a reservation": (n) => total(client.with({ resources: { token: 1 } }).map(one, range(n))),
    "rerun: false": (n) => total(client.with({ rerun: false }).map(one, range(n))),
    cancel: async (n) => {
      const futures = client.map(() => busy(20), range(n));
      await client.status();
      for (const future of futures) future.cancel();
      return (await client.submit(one)) * futures.filter(({ status }) => status !== "pending").length;
    },
  };
}
