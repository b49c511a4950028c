import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { nameJobs, readConnectionFile, type Fault } from "@tsworker/protocol";
import { logFileOf } from "../job-request.ts";
import type { Failure } from "../plan/state.ts";
import type { ClusterSpec } from "../spec.ts";

const LOG_TAIL_BYTES = 4096;
const LOG_TAIL_LINES = 10;

export function explainFailure(failure: Failure, spec: ClusterSpec): Fault {
  if ("message" in failure) return failure;
  const { code, count, lastJob } = failure;
  const wasCancelled = lastJob.startedMs === undefined && /CANCELLED|condor_rm|TERM_OWNER/.test(lastJob.reason);
  return {
    code,
    message: `${count} jobs in a row ended before a worker connected. The last was job ${lastJob.id} (${lastJob.reason}). ${wasCancelled ? "Call scale() to ask for jobs again." : evidenceOf(lastJob.id, spec)}`,
  };
}

export function explainUnconnected(ids: string[], spec: ClusterSpec): string {
  const lead = `${nameJobs(ids)} started, but no worker has connected.`;
  if (!existsSync(spec.connectionFile)) return `${lead} The connection file ${spec.connectionFile} was removed.`;
  const { addresses, port } = readConnectionFile(spec.connectionFile);
  return `${lead} Jobs were given port ${port} of ${addresses.join(" or ")}. ${evidenceOf(ids[0]!, spec)}`;
}

function evidenceOf(jobId: string, spec: ClusterSpec): string {
  const logFile = logFileOf(spec, jobId);
  const tail = tailOf(logFile);
  return tail
    ? `Its log, ${logFile}, ends:\n${tail}`
    : `Its log, ${logFile}, is missing or empty. Check that jobs can write to that folder, and that no directive sends their output elsewhere.`;
}

function tailOf(path: string): string {
  if (!existsSync(path)) return "";
  const file = openSync(path, "r");
  const buffer = Buffer.alloc(LOG_TAIL_BYTES);
  const length = readSync(file, buffer, { position: Math.max(0, fstatSync(file).size - LOG_TAIL_BYTES) });
  closeSync(file);
  return buffer.toString("utf8", 0, length).trimEnd().split("\n").slice(-LOG_TAIL_LINES).join("\n");
}
