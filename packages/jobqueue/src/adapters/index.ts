import type { Adapter } from "./adapter.ts";
import { gridEngine } from "./gridengine.ts";
import { htcondor } from "./htcondor.ts";
import { lsf } from "./lsf.ts";
import { moab } from "./moab.ts";
import { pbs } from "./pbs.ts";
import { slurm } from "./slurm.ts";
import { runAdapterModule, type AdapterModule } from "./user-adapter.ts";

export const ADAPTERS = { slurm, pbs, moab, lsf, htcondor, gridengine: gridEngine };

/** An adapter as data, since the coordinator is another process and cannot be handed functions. */
export type AdapterRef = keyof typeof ADAPTERS | AdapterModule;

export function adapterOf(ref: AdapterRef): Adapter {
  return typeof ref === "string" ? ADAPTERS[ref] : runAdapterModule(ref);
}
