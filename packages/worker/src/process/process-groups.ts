import { killTrees } from "@tsworker/protocol";
import type { WorkerNotice } from "../supervisor-messages.ts";

/** The programs that tasks are running. The supervisor is told too, so that whichever of the two is left can end them. */
export class ProcessGroups {
  private readonly slotByPid = new Map<number, number>();
  private readonly notify: (notice: WorkerNotice) => void;

  constructor(notify: (notice: WorkerNotice) => void) {
    this.notify = notify;
  }

  /** Without a slot, the group has ended. */
  set(pid: number, slot: number | undefined): void {
    if (slot === undefined) this.slotByPid.delete(pid);
    else this.slotByPid.set(pid, slot);
    this.notify({ type: "process-group", pid, guarded: slot !== undefined });
  }

  killThoseOf(slot: number | "all"): void {
    for (const [pid, owner] of this.slotByPid) {
      if (slot !== "all" && slot !== owner) continue;
      killTrees([pid]);
      this.set(pid, undefined);
    }
  }
}
