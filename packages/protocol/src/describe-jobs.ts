import type { Status } from "./messages.ts";
import { countOf } from "./units.ts";

const IDS_SHOWN = 5;

/** "2 jobs pending (Priority): 17, 18; 1 job running: 16." An `obstacle` says why no more can be had. */
export function describeJobs(jobs: Status["jobs"], obstacle?: string): string {
  const groups = new Map<string, string[]>();
  for (const { id, state, reason } of jobs) {
    const label = reason ? `${state} (${reason})` : state;
    groups.getOrInsert(label, []).push(id);
  }
  const parts = [...groups].map(([label, ids]) => `${countOf(ids.length, "job")} ${label}: ${firstOf(ids)}`);
  if (parts.length === 0) return obstacle ?? "No job has been asked for.";
  return `${parts.join("; ")}.${obstacle ? ` ${obstacle}` : ""}`;
}

/** "Job 17", or "Jobs 17, 18", to begin a sentence. */
export function nameJobs(ids: string[]): string {
  return `${ids.length === 1 ? "Job" : "Jobs"} ${firstOf(ids)}`;
}

/** "17, 18 and 40 more". */
export function firstOf(ids: string[], shown = IDS_SHOWN): string {
  return ids.slice(0, shown).join(", ") + (ids.length > shown ? ` and ${ids.length - shown} more` : "");
}
