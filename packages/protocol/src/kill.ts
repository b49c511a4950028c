import { existsSync, readdirSync, readFileSync } from "node:fs";

/** Signals a process that we started as the leader of a group, and all in that group. It may be gone already. */
export function signalGroup(pid: number | undefined, signal: NodeJS.Signals): void {
  if (pid !== undefined) send(-pid, signal);
}

/**
 * Kills processes that we started, and all that they have started in turn: their descendants, and whatever is left in a
 * group or session that one of them leads. Programs such as `timeout` leave their parent's group, but not its session.
 */
export function killTrees(pids: number[]): void {
  const doomed = new Set(pids);
  const all = pids.length > 0 ? listProcesses() : [];
  for (const pid of doomed)
    for (const other of all) if (other.parent === pid || other.session === pid) doomed.add(other.pid);
  // Children first, since this process may be among the roots.
  for (const pid of [...doomed].reverse()) {
    if (pid !== process.pid) send(pid, "SIGKILL");
    signalGroup(pid, "SIGKILL");
  }
}

/** The processes that one thread of this process has started. */
export function childrenOfThread(threadPath: string): number[] {
  return readIfThere(`${threadPath}/children`).match(/\d+/g)?.map(Number) ?? [];
}

function listProcesses(): { pid: number; parent: number; session: number }[] {
  const pids = existsSync("/proc") ? readdirSync("/proc").filter((name) => /^\d+$/.test(name)) : [];
  return pids.map((pid) => {
    const stat = readIfThere(`/proc/${pid}/stat`);
    // The fields follow the program's name, which may itself hold spaces and brackets.
    const [, parent, , session] = stat
      .slice(stat.lastIndexOf(")") + 2)
      .split(" ", 4)
      .map(Number);
    return { pid: Number(pid), parent: parent ?? 0, session: session ?? 0 };
  });
}

/** A process may end at any moment, and take its files with it. */
export function readIfThere(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function send(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch (error) {
    // EPERM is for one that has become another user's, or on macOS for a group of zombies.
    if (!["ESRCH", "EPERM"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
  }
}

/** LSF and Grid Engine warn with the last two. Left alone, SIGUSR1 would open Node's debugger to the whole host. */
export const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"] as const;
