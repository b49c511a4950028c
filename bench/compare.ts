// Runs tsworker and its peers one after another on the same workloads, and prints medians and ratios.
// Arguments pick the workloads whose names contain one of them. `--alone` leaves out the peers.
import assert from "node:assert/strict";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { lastLineOf, peersCommand } from "./isolated.ts";
import { SIZES, type Order, type Timings } from "./sizes.ts";
import { median, printTable } from "./table.ts";

/** Ours take less than a second each, and scatter more. */
const REPEATS = { ours: 5, peers: 3 };
const START = "start, first result and exit";

const { values, positionals } = parseArgs({ options: { alone: { type: "boolean" } }, allowPositionals: true });
const isChosen = (name: string): boolean => positionals.length === 0 || positionals.some((part) => name.includes(part));
const chosen = Object.entries(SIZES).filter(([name]) => isChosen(name));

interface System {
  title: string;
  /** By workload: the milliseconds for the small size, and the rate on the large one. */
  smallMs: Map<string, number>;
  rates: Map<string, number>;
}

async function measure(name: string, command: string[], firstResult: string[]): Promise<System> {
  console.error(`Timing ${name}...`);
  const isOurs = name === "tsworker";
  const order: Order = {
    repeats: isOurs ? REPEATS.ours : REPEATS.peers,
    sizes: Object.fromEntries(
      chosen.map(([key, [, small, large, peersLarge]]) => [key, [small, isOurs ? large : peersLarge]]),
    ),
  };
  const { version, seconds } = JSON.parse(await lastLineOf([...command, JSON.stringify(order)])) as Timings;
  const system: System = { title: `${name} ${version}`, smallMs: new Map(), rates: new Map() };
  for (const [key, [small, large] = []] of Object.entries(seconds)) {
    system.smallMs.set(key, 1000 * median(small!));
    system.rates.set(key, order.sizes[key]![1]! / median(large!));
  }
  const startsMs = [];
  while (isChosen(START) && startsMs.length < order.repeats) {
    const startMs = performance.now();
    assert.equal(await lastLineOf(firstResult), "42");
    startsMs.push(performance.now() - startMs);
  }
  if (startsMs.length > 0) system.smallMs.set(START, median(startsMs));
  return system;
}

const node = process.execPath;
const ours = await measure("tsworker", [node, "bench/tsworker.ts"], [node, "bench/first-result.mjs"]);
const peers: System[] = [];
for (const name of values.alone ? [] : ["Dask", "Ray", "Parsl"]) {
  const command = [...(await peersCommand()), name.toLowerCase()];
  peers.push(await measure(name, command, command));
}

function printComparison(heading: string, figures: "smallMs" | "rates", sizeOf: (name: string) => string): void {
  const rows = Array.from(ours[figures], ([name, own]) => {
    const theirs = peers.map((peer) => peer[figures].get(name));
    const ratios = theirs.flatMap((other) =>
      other === undefined ? [] : figures === "rates" ? own / other : other / own,
    );
    const cells = [own, ...theirs].map((figure) =>
      figure === undefined ? "" : figure < 100 ? figure.toFixed(1) : figure,
    );
    return [name, sizeOf(name), ...cells, ratios.length > 0 ? `${Math.min(...ratios).toFixed(1)}x` : ""];
  });
  console.log(`\n${heading}\n`);
  printTable([["Workload", "Size", ...[ours, ...peers].map(({ title }) => title), "Against the best"], ...rows]);
}

const sizeAt = (index: 1 | 2) => (name: string) => {
  const sizes = new Map(chosen).get(name);
  return sizes ? `${sizes[index].toLocaleString("en")} ${sizes[0]}` : "";
};
console.log(`\n${cpus().length} x ${cpus()[0]?.model}, Node ${process.version}.`);
printComparison("Per second, on a large input:", "rates", sizeAt(2));
printComparison("Milliseconds, on a small input:", "smallMs", sizeAt(1));
