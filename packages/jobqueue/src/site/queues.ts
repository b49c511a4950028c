import type { RunProgram } from "../adapters/adapter.ts";
import { optional } from "../adapters/text.ts";
import type { BatchSystemName } from "../clusters.ts";
import { parseWalltime } from "../walltime.ts";

/** The limits are those of one job, and undefined where there is none or the system does not say. */
export interface Queue {
  name: string;
  isDefault: boolean;
  walltimeSeconds?: number;
  cores?: number;
  memoryBytes?: number;
}

/** For each batch system, how to list the queues that take jobs. */
export const LIST_QUEUES: Record<BatchSystemName, (run: RunProgram) => Promise<Queue[]>> = {
  async slurm(run) {
    const { stdout } = await run("sinfo", ["--noheader", "--format=%P|%a|%l|%c|%m"]);
    // For nodes that differ, it gives the least, followed by a plus.
    const rows = stdout.matchAll(/^(\S+?)(\*?)\|up\|(\S+)\|(\d+)\+?\|(\d+)/gm);
    return Array.from(rows, ([, name = "", star, time = "", cores, mebibytes]) => ({
      name,
      isDefault: star === "*",
      walltimeSeconds: secondsIn(time),
      cores: Number(cores),
      memoryBytes: Number(mebibytes) * 2 ** 20,
    }));
  },

  async pbs(run) {
    const usual = /default_queue = (\S+)/.exec(await optional(run("qstat", ["-B", "-f"])))?.[1];
    const records = (await run("qstat", ["-Q", "-f"])).stdout.split(/^Queue: /m).slice(1);
    return records
      .filter((record) => /enabled = True/i.test(record) && !/from_route_only = True/i.test(record))
      .map((record) => {
        const name = record.split(/\s/, 1)[0]!;
        const walltimeSeconds = secondsIn(/resources_max\.walltime = (\S+)/.exec(record)?.[1] ?? "");
        return { name, isDefault: name === usual, walltimeSeconds };
      });
  },

  async lsf(run) {
    const usual = /Default Queues?: *(\S+)/i.exec(await optional(run("bparams", [])))?.[1];
    const rows = (await run("bqueues", ["-w"])).stdout.matchAll(/^(\S+) +\d+ +Open:/gm);
    return Array.from(rows, ([, name = ""]) => ({ name, isDefault: name === usual }));
  },

  async gridengine(run) {
    const names = (await run("qconf", ["-sql"])).stdout.match(/\S+/g) ?? [];
    return names.map((name) => ({ name, isDefault: false }));
  },

  htcondor: () => Promise.resolve([]),
};

/** Slurm leaves out hours that are zero. What is no clock, such as "infinite", is no limit. */
function secondsIn(limit: string): number | undefined {
  return /[1-9]/.test(limit) && limit.includes(":")
    ? parseWalltime(limit.padStart(8, "00:00:00"), "time limit")
    : undefined;
}
