import assert from "node:assert/strict";
import * as protocol from "@tsworker/protocol";
import { GraphReader, serialize } from "@tsworker/serialization";
import t from "tap";
import * as v from "valibot";
import { flush, handle } from "../../packages/scheduler/src/core/core.ts";
import { Simulation } from "../support/simulation.ts";

const { decodeAll, encode } = protocol;
const ROUNDS = Number(process.env.TSWORKER_FUZZ_ROUNDS ?? 150);
const SCHEMAS = ["Hello", "FromClient", "ToClient", "FromWorker", "ToWorker", "FromSupervisor", "ToSupervisor"];

/** The markers of long arrays, maps, strings and extensions, a record's definition, and what is never valid. */
const TELLING = [
  [0xdd, 255, 255, 255, 255],
  [0xdf, 127, 255, 255, 255],
  [0xdb, 255, 0, 0, 0],
  [0xc9, 0, 0, 0, 9],
  [0xd4, 0x72, 0x40, 0x90],
  [0xd6, 0x69],
  [0xd6, 0x70],
  [0xd6, 0x62],
  [0xc1],
  Array(3000).fill(0x91),
];

function mutate(bytes, below) {
  const mutant = [...bytes];
  for (let count = 1 + below(3); count > 0; count--) {
    const at = below(mutant.length);
    [
      () => (mutant[at] = below(256)),
      () => (mutant[at] = below(16)),
      () => (mutant[at] ^= 1 << below(8)),
      () => mutant.splice(at, 1 + below(8)),
      () => mutant.splice(at, below(2), ...TELLING[below(TELLING.length)]),
      () => mutant.splice(at, 0, ...mutant.slice(below(mutant.length)).slice(0, 12)),
    ][below(6)]();
  }
  return Buffer.from(mutant);
}

/** A refusal is an `Error`, which the connection or the task turns into its own failure. */
function attempt(decode) {
  try {
    return decode();
  } catch (error) {
    assert.ok(error instanceof Error);
    return [];
  }
}

t.test("damaged messages are refused or harmless, in the decoder and in a busy scheduler", async (t) => {
  const counts = { mutants: 0, accepted: 0 };
  for (let seed = 0; seed < ROUNDS; seed++) {
    const simulation = new Simulation(seed);
    const { state, tell } = simulation;
    const below = (bound) => simulation.below(bound);
    const events = [];
    simulation.tell = (...told) =>
      tell.apply(simulation, told) ?? events.push(...told.filter(({ peer, message }) => peer && message));
    simulation.runWithFaults(200);
    for (let count = 0; count < 300 && events.length > 0; count++, counts.mutants++) {
      const event = events[below(events.length)];
      const intact = encode(event.message);
      const before = decodeAll(intact);
      for (const message of attempt(() => decodeAll(mutate(intact, below)))) {
        const fitting = SCHEMAS.filter((name) => v.is(protocol[name], message));
        if (!fitting.includes(event.type === "client-message" ? "FromClient" : "FromWorker")) continue;
        counts.accepted += 1;
        handle(state, { ...event, message });
        for (const { messages = [] } of flush(state)) messages.forEach((sent) => encode(sent));
      }
      assert.deepEqual(decodeAll(intact), before, `seed ${seed}: a damaged message changed how the next is read`);
    }
  }
  t.comment(counts);
  assert.ok(counts.accepted > counts.mutants / 100 && counts.accepted < counts.mutants / 2);
});

t.test("a damaged value is refused or read, and spoils nothing else", async () => {
  const simulation = new Simulation(1);
  const floats = new Float64Array(6);
  const value = [
    new Map([[1n, new Set([-0, "\ud800"])]]),
    floats,
    floats.subarray(2),
    new Date(0),
    /a/g,
    { a: [64, 65] },
    Array(300).fill(1),
    new ArrayBuffer(4),
  ];
  value.push(value);
  const intact = serialize(value, "value");
  const read = (bytes) => new GraphReader(bytes, { input() {}, prepare() {}, create: () => ({ value: {} }) }).read();
  for (let count = 0; count < 30 * ROUNDS; count++)
    attempt(() => read(mutate(intact, (bound) => simulation.below(bound))));
  assert.deepEqual(read(intact), value);
});
