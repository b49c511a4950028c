import { once } from "node:events";
import { detectSite, type Profile } from "@tsworker/jobqueue";
import { parseDuration, TsworkerError } from "@tsworker/protocol";
import { chosenProfile, plainProfile, type ProfileFlags } from "../choose-profile.ts";
import { STEPS, type Finding } from "../doctor/steps.ts";
import { trialCluster, TrialJob } from "../doctor/trial-job.ts";
import { interruption } from "../interruption.ts";
import { indent, print, printJson, styled } from "../terminal.ts";

const MARKS = { ok: ["green", "✓"], skipped: ["dim", "-"], failed: ["red", "✗"] } as const;
const NAME_WIDTH = Math.max(...Object.keys(STEPS).map(({ length }) => length));

export interface DoctorFlags extends ProfileFlags {
  timeout: string;
  json?: boolean;
}

type Result = Finding & { step: string };

export async function runDoctor({ profile: name, system, timeout, json, ...overrides }: DoctorFlags): Promise<void> {
  const timeoutMs = parseDuration(timeout, "timeout");
  const profile = chosenProfile({ profile: name, system }) ?? plainProfile((await detectSite())?.system ?? "local");
  const cluster = trialCluster(profile, overrides);
  const say = (text: string): Promise<void> => (json ? Promise.resolve() : print(text));
  const interrupted = once(interruption(), "abort").then(() => {
    throw new TsworkerError("CANCELLED", "Interrupted, so the trial job was cancelled.");
  });
  await say(`Trying ${describeProfile(profile)} with one small job.\n`);
  try {
    const checked = TrialJob.prepare(cluster, timeoutMs).then((trial) => check(trial, say));
    const steps = await Promise.race([checked, interrupted]);
    const isWell = steps.every(({ state }) => state !== "failed");
    if (json) await printJson({ ok: isWell, profile: profile.name, system: profile.system, steps });
    if (isWell) await say("\nAll is well.");
    else process.exitCode = 1;
  } finally {
    await cluster.close();
  }
}

/** Up to the first step that fails. */
async function check(trial: TrialJob, say: (text: string) => Promise<void>): Promise<Result[]> {
  const results: Result[] = [];
  const told = new Set<string>();
  const onWait = (why: string): void => {
    if (!told.has(why)) console.error(`  Waiting: ${why}`);
    told.add(why);
  };
  for (const [step, run] of Object.entries(STEPS)) {
    const result = { step, ...(await run(trial, onWait)) };
    results.push(result);
    await say(describeResult(result));
    if (result.state === "failed") break;
  }
  return results;
}

function describeProfile({ name, system = "local", options }: Profile): string {
  const kind = typeof options.adapter === "string" ? options.adapter : system;
  return name === undefined ? (kind === "local" ? "this machine" : kind) : `the profile "${name}" (${kind})`;
}

function describeResult(result: Result): string {
  const [colour, mark] = MARKS[result.state];
  const lead = `${styled(colour, mark)} ${result.step}`;
  if (result.state !== "failed") return `${lead}${" ".repeat(NAME_WIDTH - result.step.length)}  ${result.detail}`;
  return `${lead}\n${indent(result.detail, 4)}\n\n${styled("bold", "What to do:")} ${result.advice}`;
}
