import { invalidOption, parseDuration, parseOptions, parseSize, wholeNumber } from "@tsworker/protocol";
import type { Bounds } from "./plan/state.ts";
import { poolOf, type ClusterSpec } from "./spec.ts";

/** Far above any site's limit, so a larger target is a mistake. */
const MAX_JOBS = 1_000_000;

const ADAPT_ALIASES = {
  minimum: "min",
  maximum: "max",
  minimum_jobs: "min",
  maximum_jobs: "max",
  wait_count: "idleTimeout",
};

const asGiven = (value: unknown): unknown => value;

export interface PoolBounds {
  pool: string;
  bounds: Bounds;
}

export function parseScale(cluster: ClusterSpec, target: unknown): PoolBounds {
  const isObject = typeof target === "object" && target !== null && !Array.isArray(target);
  const { pool, ...amounts } = (isObject ? target : { workers: target }) as { pool?: unknown };
  const spec = poolOf(cluster, pool);
  const jobs = jobsFor(spec, amounts, "scale target");
  return { pool: spec.pool, bounds: { min: jobs, max: jobs } };
}

export function parseAdapt(cluster: ClusterSpec, options: unknown): PoolBounds {
  const parsers = { pool: asGiven, min: asGiven, max: asGiven, idleTimeout: parseDuration };
  const { pool, min = 0, max, idleTimeout } = parseOptions(options, parsers, "adapt", ADAPT_ALIASES);
  const spec = poolOf(cluster, pool);
  if (max === undefined) throw invalidOption("max", max, "say how far the cluster may grow, as in adapt({ max: 50 })");
  const bounds = { min: jobsFor(spec, min, "min"), max: jobsFor(spec, max, "max"), idleMs: idleTimeout };
  if (bounds.min > bounds.max) throw invalidOption("min", min, `that is ${bounds.min} jobs, and max is ${bounds.max}`);
  return { pool: spec.pool, bounds };
}

function jobsFor({ job, processes }: ClusterSpec, target: unknown, name: string): number {
  const parsers = { workers: wholeNumber(0), jobs: wholeNumber(0), cores: wholeNumber(0), memory: parseSize };
  const amounts = parseOptions(typeof target === "object" ? target : { workers: target }, parsers, `The ${name}`);
  if (Object.keys(amounts).length === 0)
    throw invalidOption(name, target, "give a number of workers, or { jobs }, { cores } or { memory }");
  const { workers = 0, jobs = 0, cores = 0, memory = 0 } = amounts;
  const count = Math.ceil(Math.max(jobs, workers / processes, cores / job.cores, memory / job.memoryBytes));
  if (count > MAX_JOBS) throw invalidOption(name, target, `that is ${count} jobs, and the limit is ${MAX_JOBS}`);
  return count;
}
