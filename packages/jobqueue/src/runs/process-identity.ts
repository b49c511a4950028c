import { existsSync, readlinkSync } from "node:fs";
import { readIfThere } from "@tsworker/protocol";

const PID_NAMESPACE = "/proc/self/ns/pid";

/** The place of the start time among the fields after the program's name in /proc/PID/stat. */
const START_FIELD = 19;

/** Equal for two processes to which a pid means the same: one boot of one host, and one container. Only Linux has it. */
export function pidSpace(): string | undefined {
  const boot = readIfThere("/proc/sys/kernel/random/boot_id").trim();
  return boot && existsSync(PID_NAMESPACE) ? `${boot} ${readlinkSync(PID_NAMESPACE)}` : undefined;
}

/** Tells a process from a later one that was given its pid. Undefined if there is none, or only a zombie. */
export function startOfProcess(pid: number): string | undefined {
  const stat = readIfThere(`/proc/${pid}/stat`);
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields[0] === "Z" ? undefined : fields[START_FIELD];
}
