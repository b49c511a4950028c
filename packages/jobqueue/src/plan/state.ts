import type { Fault } from "@tsworker/protocol";
import type { Demand } from "@tsworker/scheduler";
import type { JobReport } from "../adapters/adapter.ts";
import type { FailureKind } from "../systems/job-system.ts";
import type { Decision } from "./policy.ts";

export interface Job {
  id: string;
  /** As the batch system last said, unless a worker has shown otherwise. */
  state: "pending" | "running" | "ended";
  reason: string;
  /** A job that has ended is watched until it has left the queue. */
  isInQueue: boolean;
  submittedMs: number;
  /** When it was first seen running. */
  startedMs: number | undefined;
  hasConnected: boolean;
  /** There was work when its last worker left. */
  wasBusy: boolean;
  /** Its workers have begun to leave, at its walltime or on a signal. */
  isOver: boolean;
  /** It is not wanted any more, and is cancelled once its tasks have finished. */
  leaving: "draining" | "cancelling" | "cancel-failed" | undefined;
  cancelledMs: number | undefined;
  misses: number;
  /** The script has been told that it is pending. */
  isReported: boolean;
}

/** In jobs. `scale` sets both to one number. */
export interface Bounds {
  min: number;
  max: number;
  /** How long a job that is not needed is kept. By default that follows the queue's wait. */
  idleMs?: number;
}

export interface PlanSettings {
  bounds: Bounds;
  maxPending: number;
  /** A job that has run this long without connecting is reported. */
  connectWithinMs: number;
}

export class Plan {
  readonly settings: PlanSettings;
  bounds: Bounds;
  /** Oldest first. */
  readonly jobs = new Map<string, Job>();
  demand: Demand = { work: { jobs: 0, knownMs: 0, unknownJobs: 0 }, jobs: new Map() };
  /** From submit to connection, for the latest jobs. */
  readonly waitsMs: number[] = [];
  /** The numbers of jobs that were needed of late, each until when. Greatest and oldest first. */
  readonly needs: { jobs: number; untilMs: number }[] = [];
  /** When a job that had connected was last given up. */
  shrunkMs = -Infinity;
  /** Jobs that were given up were soon wanted back, so the next lull is waited out. */
  expectsReturn = false;
  decision: Decision | undefined;
  isSubmitting = false;
  /** The most jobs that the site is thought to take in one submit, and the most to try next. */
  arrayLimit = Infinity;
  batchSize = Infinity;
  /** An array was refused for no clear reason, and a single job will show whether arrays are the trouble. */
  isTryingSingle = false;
  /** No job is submitted until the queue has been listed after this time, since the last try may have gone through. */
  pause: { untilMs: number; kind: "passing" | "limit" } | undefined;
  /** A submit seemed to fail then. Listings look for its jobs until one has succeeded, and for a while after that. */
  unsureSinceMs: number | undefined;
  searchUntilMs = -Infinity;
  faultsInRow = 0;
  failedStarts = 0;
  /** Why no more jobs are submitted. */
  failure: Failure | undefined;

  constructor(settings: PlanSettings) {
    this.settings = settings;
    this.bounds = settings.bounds;
  }
}

export type Failure = Fault | { code: "WORKERS_NOT_STARTING"; lastJob: Job; count: number };

export interface CommandFailure {
  message: string;
  kind: FailureKind;
}

export type Event =
  | { type: "bounds"; bounds: Bounds }
  /** Time has passed, or the demand may have changed. */
  | { type: "tick" }
  | { type: "submitted"; ids: string[] }
  | ({ type: "submit-failed"; count: number } & CommandFailure)
  /** Without `reports`, the command failed. That says nothing about the jobs. */
  | { type: "listed"; reports: JobReport[] | undefined; askedMs: number }
  | { type: "cancelled"; ids: string[] }
  | ({ type: "cancel-failed"; ids: string[] } & CommandFailure);

export type Command =
  | { type: "submit"; count: number }
  | { type: "cancel"; ids: string[] }
  | { type: "record"; decision: Decision }
  | { type: "warn"; text: string }
  | { type: "report-unconnected"; ids: string[] };

export function liveJobs({ jobs }: Plan): Job[] {
  return [...jobs.values()].filter(({ state }) => state !== "ended");
}

export function queuedJobs({ jobs }: Plan): Job[] {
  return [...jobs.values()].filter(({ isInQueue }) => isInQueue);
}

export function addJob(plan: Plan, id: string, submittedMs: number): void {
  plan.jobs.set(id, {
    id,
    state: "pending",
    reason: "",
    isInQueue: true,
    submittedMs,
    startedMs: undefined,
    hasConnected: false,
    wasBusy: false,
    isOver: false,
    leaving: undefined,
    cancelledMs: undefined,
    misses: 0,
    isReported: false,
  });
}

/** Lets submitting resume after a failure. */
export function forgive(plan: Plan): void {
  Object.assign(plan, { failure: undefined, failedStarts: 0 });
}
