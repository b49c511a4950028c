import { text as readText } from "node:stream/consumers";
import {
  DEFAULT_DEATH_TIMEOUT_MS,
  detectAllocation,
  flag,
  formatDuration,
  hostClockMs,
  invalidOption,
  line,
  listOf,
  parseDuration,
  parseOptions,
  parseSize,
  processesFor,
  readDuration,
  text,
  TsworkerError,
  wholeNumber,
  workingTimeMs,
} from "@tsworker/protocol";
import { parseEncodedEnvironment, supervise } from "@tsworker/worker";
import { interruption } from "../interruption.ts";

const FLAGS = {
  cores: wholeNumber(1),
  processes: wholeNumber(1),
  memory: parseSize,
  gpus: wholeNumber(0),
  resource: listOf(parseResource),
  deathTimeout: parseDuration,
  jobId: text,
  pool: line,
  walltime: parseTimeLimit,
  elapsed: wholeNumber(0),
  scratchDirectory: line,
  peerTransfers: flag,
  initialEnvironmentOnStdin: flag,
};

export async function runWorkers(connectionFile: string, flags: object): Promise<void> {
  const allocation = detectAllocation();
  const {
    cores = allocation.cores,
    memory = allocation.memoryBytes,
    jobId = allocation.jobId,
    scratchDirectory,
    peerTransfers = true,
    ...rest
  } = parseOptions(flags, FLAGS, "tsworker");
  const job = { cores, memoryBytes: memory, gpus: rest.gpus ?? 0, resources: rest.resource ?? [] };
  const deathTimeoutMs = rest.deathTimeout ?? DEFAULT_DEATH_TIMEOUT_MS;
  const { pool, walltime, elapsed = 0 } = rest;
  const usedMs = 1000 * (elapsed + process.uptime());
  const leftMs = walltime && Math.max(0, workingTimeMs(walltime) - usedMs);
  if (leftMs === 0) {
    throw new TsworkerError(
      "UNSATISFIABLE",
      `The job took ${formatDuration(usedMs)} to start, which leaves no time in its walltime of ${walltime} s.`,
    );
  }
  const leavesMs = leftMs === undefined ? undefined : hostClockMs() + leftMs;
  const processes = processesFor(job, rest.processes);
  const initialEnvironment = rest.initialEnvironmentOnStdin
    ? parseEncodedEnvironment(await readText(process.stdin))
    : undefined;
  await supervise(
    {
      connectionFile,
      job,
      processes,
      jobId,
      pool,
      leavesMs,
      deathTimeoutMs,
      scratchDirectory,
      peerTransfers,
      initialEnvironment,
    },
    interruption(leftMs),
  );
}

/** Seconds in "3600", "59:58", "1-12:00:00" or "1h". What else a batch system prints, such as "UNLIMITED", is no limit. */
function parseTimeLimit(value: unknown, name: string): number | undefined {
  const given = text(value, name).trim();
  if (!/\d/.test(given)) return undefined;
  const [, days = 0, clock] = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(given) ?? [];
  const seconds = clock
    ? 86_400 * Number(days) + clock.split(":").reduce((sum, part) => 60 * sum + Number(part), 0)
    : (readDuration(given) ?? NaN) / 1000;
  if (Number.isNaN(seconds)) throw invalidOption(name, value, 'give a time such as "1h30m" or "01:30:00"');
  return seconds || undefined;
}

function parseResource(value: unknown): [string, number] {
  const [, name, amount] = /^(.+)=(\d+)$/s.exec(String(value)) ?? [];
  if (name === undefined) throw invalidOption("resource", value, "give a name and a whole number, as in license=2");
  return [name, Number(amount)];
}
