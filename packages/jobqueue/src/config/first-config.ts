import { formatSize } from "@tsworker/protocol";
import type { BatchSystemName } from "../clusters.ts";
import type { Site } from "../site/detect.ts";
import type { Queue } from "../site/queues.ts";
import { formatClock } from "../walltime.ts";
import { yaml } from "./document.ts";
import { CONFIG_VERSION } from "./profile.ts";

/** Small enough to start soon on most sites. */
const MODEST_JOB = { cores: 4, memoryBytes: 8 * 2 ** 30, walltimeSeconds: 3600 };

/** The text that `tsworker init` writes. Without a site, the cluster profile is only an example. */
export function firstConfig(site: Site | undefined, otherwise: BatchSystemName = "slurm"): string {
  const { system = otherwise, queues = [] } = site ?? {};
  const usual = queues.find(({ isDefault }) => isDefault);
  const within = (limit: keyof typeof MODEST_JOB): number => Math.min(MODEST_JOB[limit], usual?.[limit] ?? Infinity);
  const scalar = (text: string): string => yaml().stringify(text).trim();
  const queueLines = [
    ...(queues.length > 0 ? ["# The queues here:", ...queues.map((queue) => `#   ${describeQueue(queue)}`)] : []),
    usual ? `queue: ${scalar(usual.name)}` : `# queue: ${scalar(queues[0]?.name ?? "normal")}`,
  ];
  const cluster = [
    `system: ${system}`,
    "# What each job asks for.",
    `cores: ${within("cores")}`,
    `memory: ${sizeText(within("memoryBytes"))}`,
    `walltime: ${formatClock(within("walltimeSeconds"))}`,
    ...(system === "htcondor" ? [] : queueLines),
    "# account: my-project",
    "# prologue:",
    "#   - module load gcc",
  ];
  return [
    "# For createCluster() and the tsworker command. A profile takes the options of its system's cluster class.",
    `version: ${CONFIG_VERSION}`,
    "",
    "# TSWORKER_PROFILE picks another.",
    `default: ${site ? "cluster" : "local"}`,
    "",
    "profiles:",
    "  local:",
    "    system: local",
    "",
    "  cluster:",
    ...cluster.map((line) => `    ${line}`),
    "",
  ].join("\n");
}

export function describeQueue({ name, isDefault, walltimeSeconds, cores, memoryBytes }: Queue): string {
  const notes = [
    isDefault && "the default",
    walltimeSeconds && `up to ${formatClock(walltimeSeconds)}`,
    cores && memoryBytes && `nodes of ${cores} cores and ${formatSize(memoryBytes)}`,
  ].filter(Boolean);
  return notes.length > 0 ? `${name}: ${notes.join(", ")}` : name;
}

/** Exact, since a size that is rounded up may be more than a node has. */
function sizeText(bytes: number): string {
  return bytes % 2 ** 30 === 0 ? `${bytes / 2 ** 30}GiB` : `${Math.floor(bytes / 2 ** 20)}MiB`;
}
