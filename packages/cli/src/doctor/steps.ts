import { hostname } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { findPrograms, problemWithListing } from "@tsworker/jobqueue";
import { countOf, formatSize, messageOf, readConnectionFile } from "@tsworker/protocol";
import manifest from "../../../../package.json" with { type: "json" };
import type { Sighting, TrialJob } from "./trial-job.ts";

const OLDEST_NODE = manifest.engines.node.replace(">=", "");

/** However long the job had to queue, the task gets this long. */
const TASK_MS = 30_000;

export type Finding = { state: "ok" | "skipped"; detail: string } | { state: "failed"; detail: string; advice: string };

/** `onWait` is told why a step takes long, each time that it looks. */
type Step = (trial: TrialJob, onWait: (why: string) => void) => Promise<Finding>;

const ok = (detail: string): Finding => ({ state: "ok", detail });
const skipped = (detail: string): Finding => ({ state: "skipped", detail });
const failed = (detail: string, advice: string): Finding => ({ state: "failed", detail, advice });

/** In order. Each counts on those before it. */
export const STEPS: Record<string, Step> = {
  async "commands found"({ spec }) {
    if (!spec.adapter) return skipped("a local cluster needs none");
    const programs = await findPrograms(spec).catch(messageOf);
    if (typeof programs === "string")
      return failed(programs, "Check that commandPrefix works without asking for a password.");
    if (programs.missing.length > 0)
      return failed(
        `Not found ${spec.options.commandPrefix ? "through commandPrefix" : `on ${hostname()}`}: ${programs.missing.join(", ")}.`,
        "Run this on a login node, and load the batch system's module if it has one. Or set commands to the programs' paths, or commandPrefix to reach them through ssh.",
      );
    const problem = await problemWithListing(spec);
    return problem === undefined
      ? ok(programs.needed.join(", "))
      : failed(
          problem,
          "The batch system does not answer. Try that command by hand, and check that the profile names the right system.",
        );
  },

  async "script accepted"(trial) {
    const accepted = trial.cluster.scale({ jobs: 1 }).then(() => undefined, messageOf);
    const refusal = await Promise.race([accepted, delay(trial.msLeft, null, { ref: false })]);
    if (refusal)
      return failed(
        refusal,
        `Mend what it names: usually queue, account or one of the directives. The script is ${trial.spec.scriptFile}`,
      );
    const {
      jobs: [job],
      notices,
    } = await trial.cluster.status();
    if (!job)
      return failed(notices.at(-1) ?? "The batch system has not answered.", "Try again once it takes jobs from you.");
    const { cores, memoryBytes } = trial.spec.job;
    return ok(`job ${job.id}, with ${countOf(cores, "core")} and ${formatSize(memoryBytes)}`);
  },

  async "job started"(trial, onWait) {
    const { job, worker, notes, ...log } = await trial.watch(({ job, notes }) => {
      if (job?.state === "pending" && job.reason) onWait(`job ${job.id} is pending: ${job.reason}`);
      return notes.node !== undefined;
    });
    if (worker || notes.node !== undefined) return ok("it got through its prologue");
    if (notes.arrived !== undefined)
      return failed(
        withLog(`It ${job?.state === "ended" ? `ended (${job.reason})` : "is stuck"} before it came to run Node.`, log),
        "Check the prologue and the wrapper.",
      );
    if (job?.state !== "pending")
      return ok(`the batch system says that it ${job?.state === "ended" ? "has ended" : "runs"}`);
    return failed(
      `It is still pending${job.reason ? `: ${job.reason}` : ""}.`,
      "If the queue is only busy, give a longer --timeout or another --queue. Otherwise mend what the reason names.",
    );
  },

  async "Node version"(trial) {
    const { node: version } = (await trial.watch(() => true)).notes;
    if (version === undefined) return skipped("the job's log does not say");
    const isNewEnough =
      /^v\d/.test(version) && version.slice(1).localeCompare(OLDEST_NODE, "en", { numeric: true }) >= 0;
    if (isNewEnough) return ok(version === process.version ? version : `${version}, and ${process.version} here`);
    const orCopy = trial.spec.options.sharedFilesystem === false ? ", or set transferNode: true" : "";
    return failed(
      /^v\d/.test(version) ? `The job has Node ${version}.` : `The job cannot run Node: ${version}`,
      `Set node to a Node ${OLDEST_NODE} or later that the compute nodes can run. If that comes from a module, load it in the prologue and set node: node${orCopy}.`,
    );
  },

  async "files visible"(trial) {
    // A new file can take a while to show on another host, and the worker waits for it.
    const { job, worker, notes, ...log } = await trial.watch(
      ({ notes }) => notes.probed !== undefined && notes.unreadable === undefined,
    );
    if (worker || (notes.probed !== undefined && notes.unreadable === undefined))
      return ok(
        trial.spec.options.sharedFilesystem === false
          ? "they were copied to the job"
          : "this folder, tsworker and the connection file",
      );
    const orCopy =
      trial.spec.adapter === "htcondor" ? " Without a shared file system, set sharedFilesystem: false." : "";
    return failed(
      notes.unreadable
        ? `The job cannot read ${notes.unreadable}.`
        : withLog(
            `The job ${job?.state === "ended" ? `ended (${job.reason})` : "runs"}, with no sign that it reached ${trial.spec.workingDirectory}.`,
            log,
          ),
      `Keep the project, its node_modules and the runDirectory on a file system that the compute nodes share, and that a wrapper's container mounts.${orCopy}`,
    );
  },

  async "connection made"(trial) {
    const { worker, ...log } = await trial.watch();
    if (worker) return ok(`from ${worker.host}`);
    const { addresses, port } = readConnectionFile(trial.spec.connectionFile);
    return failed(
      withLog(`No worker connected to port ${port} of ${addresses.join(" or ")}.`, log),
      "Mend what the log names. If the nodes cannot reach that address, set interface or advertise; if a firewall is in the way, set port to a range that is open.",
    );
  },

  async "task run"(trial) {
    const task = trial.client.submit((a, b) => `${a} × ${b} = ${a * b} on Node ${process.version}`, 6, 7);
    const finding = await Promise.race([
      task.then(ok, messageOf),
      delay(TASK_MS, "The task did not finish.", { ref: false }),
    ]);
    if (typeof finding !== "string") return finding;
    return failed(
      withLog(finding, await trial.watch()),
      "Mend what the log names. If the worker ran out of memory, try a larger --memory.",
    );
  },
};

function withLog(lead: string, { logFile, logTail }: Pick<Sighting, "logFile" | "logTail">): string {
  return logTail
    ? `${lead} Its log, ${logFile}, ends:\n${logTail.replace(/^/gm, "  ")}`
    : `${lead} Its log, ${logFile}, is missing or says nothing.`;
}
