import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { symlink, utimes } from "node:fs/promises";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import * as v from "valibot";
import { messageOf, type Logger } from "@tsworker/protocol";
import type { ClusterSpec } from "../spec.ts";
import { queueVariablesOf } from "../systems/index.ts";
import { pidSpace, startOfProcess } from "./process-identity.ts";

/** How often a coordinator touches its record, which is all that another login node may be able to see of it. */
const TOUCH_MS = 30_000;

export const RECORD_NAME = /^run-[\da-f]+\.json$/;

export const RunRecord = v.object({
  version: v.literal(1),
  host: v.string(),
  pid: v.number(),
  pidSpace: v.optional(v.string()),
  processStart: v.optional(v.string()),
  startedMs: v.number(),
  queueVariables: v.optional(v.record(v.string(), v.string())),
  /** Set once no job is left. */
  endedMs: v.optional(v.number()),
  spec: v.custom<ClusterSpec>((spec) =>
    v.is(
      v.object({ tag: v.string(), runDirectory: v.string(), connectionFile: v.string(), options: v.object({}) }),
      spec,
    ),
  ),
});
/** What it takes to find a run, to tell whether its coordinator lives, and to cancel its jobs if not. */
export type RunRecord = v.InferOutput<typeof RunRecord>;

/** Records this process as the run's coordinator. Returns a function to call once its jobs are gone. */
export function recordRun(spec: ClusterSpec, log: Logger): () => void {
  const file = recordFileOf(spec);
  const { pid } = process;
  const record: RunRecord = {
    version: 1,
    host: hostname(),
    pid,
    pidSpace: pidSpace(),
    processStart: startOfProcess(pid),
    startedMs: Date.now(),
    queueVariables: queueVariablesOf(spec),
    spec,
  };
  // A full disk or a read-only home is no reason to fail the run.
  const attempt = (write: () => void): void => {
    try {
      write();
    } catch (error) {
      log.warn(`The tsworker command may not find this run: ${messageOf(error)}`);
    }
  };
  attempt(() => {
    writeRecord(file, record);
    mkdirSync(indexFolder(), { recursive: true, mode: 0o700 });
    symlinkSync(file, linkOf(record));
  });
  // A command removes the link if the folder is away for a moment.
  const touch = (): Promise<void> => utimes(file, new Date(), new Date()).then(() => symlink(file, linkOf(record)));
  const timer = setInterval(() => void touch().catch(() => undefined), TOUCH_MS).unref();
  return () => {
    clearInterval(timer);
    attempt(() => recordEnd(file, record));
  };
}

export function recordEnd(file: string, record: RunRecord): void {
  writeRecord(file, { ...v.parse(RunRecord, record), endedMs: Date.now() });
  // A default folder is found without the link, or is about to be removed.
  if (record.spec.options.runDirectory === undefined) rmSync(linkOf(record), { force: true });
}

export function recordFileOf({ runDirectory, tag }: ClusterSpec): string {
  return join(runDirectory, `run-${tag}.json`);
}

/** Holds a link to the record of each of this user's runs, wherever that is. */
export function indexFolder(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), ".local/state"), "tsworker/runs");
}

/** How the links of runs on a host end. */
export function linkSuffixOf(host: string): string {
  return `@${encodeURIComponent(host)}`;
}

function linkOf({ spec, host }: RunRecord): string {
  return join(indexFolder(), spec.tag + linkSuffixOf(host));
}

/** Private, since the options may hold secrets in `env`. No reader sees half of it. */
function writeRecord(file: string, record: RunRecord): void {
  const draft = `${file}.${process.pid}`;
  writeFileSync(draft, `${JSON.stringify(record, null, 2)}\n`, { mode: 0o600 });
  renameSync(draft, file);
}
