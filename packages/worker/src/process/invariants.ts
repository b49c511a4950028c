import assert from "node:assert/strict";
import { isWary } from "./dispatch.ts";
import type { State } from "./state.ts";

/** Checks that each task is in exactly one place. It visits every task, so only tests call it. */
export function checkInvariants({ tasks, backlog, actors, slots, resumed }: State): void {
  const queued = [backlog, ...Array.from(actors.values(), ({ queue }) => queue)].flatMap((queue) => queue.toArray());
  assert.equal(new Set(queued).size, queued.length, "a task is queued twice");
  for (const task of queued) {
    assert.ok(tasks.get(task.id) === task && !task.slot && !task.stopping, `task ${task.id} should not be queued`);
  }
  for (const task of tasks.values()) {
    assert.ok(task.slot ? !task.slot.isStarting : queued.includes(task), `task ${task.id} is nowhere`);
  }
  for (const task of resumed) assert.ok(tasks.get(task.id) === task && task.slot, `task ${task.id} has not resumed`);
  for (const slot of slots) {
    for (const task of slot.batch?.tasks ?? []) {
      assert.equal(task.slot, slot, `task ${task.id} disagrees with its batch`);
      assert.equal(slot.owner ?? task.call.client, task.call.client, `task ${task.id} is in another client's thread`);
    }
    assert.equal(slot.waryLenders, [...slot.lenders].filter(isWary).length, "the count of wary lenders is off");
    if (slot.actor) assert.equal(actors.get(slot.actor.call.id)?.slot, slot, "an actor disagrees with its slot");
  }
}
