import assert from "node:assert/strict";
import { join } from "node:path";
import t from "tap";
import { queue } from "../../support/batch.ts";
import { project } from "../../support/processes.ts";
import { commandsIn } from "../../support/site.ts";

t.test("init finds Slurm, doctor runs a job there, and cleanup cancels only a dead run's jobs", async (t) => {
  const folder = project(t, {});
  const { run, json, detach } = commandsIn(t, folder, { XDG_STATE_HOME: join(folder, "state"), TSWORKER_PROFILE: "" });
  const { system, queues } = await json("init");
  assert.deepEqual([system, queues.filter(({ isDefault }) => isDefault).length], ["slurm", 1]);

  const { steps } = await json("doctor");
  assert.deepEqual([steps.map(({ state }) => state), queue()], [Array(7).fill("ok"), []]);
  const refused = await run("doctor", "--queue", "nope");
  assert.equal(refused.code, 1);
  assert.match(refused.stdout, /✗ script accepted[^]*invalid partition specified: nope/);

  const small = ["--cores", "1", "--memory", "1GiB"];
  await detach(...small, "--scale", "1");
  const kept = queue();
  const dead = await detach(...small, "--scale", "3");
  await dead.crash();
  const left = queue().filter((id) => !kept.includes(id));
  assert.deepEqual([kept.length, left.length], [1, 3]);
  const [{ cancelled }] = (await json("cleanup")).dead;
  assert.deepEqual([cancelled.sort(), queue()], [left, kept]);
  assert.deepEqual([(await run("stop")).code, queue()], [0, []]);
});
