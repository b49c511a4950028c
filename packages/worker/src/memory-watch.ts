import { childrenOfThread, readIfThere, type Amounts } from "@tsworker/protocol";

/** Faster than a thread can touch new memory. The next look comes before it could have used up what is left. */
const GROWTH_BYTES_PER_MS = 4 * 2 ** 20;
const SHORTEST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 250;

/** The rest of a worker's memory is for what is allocated between two looks, and for the supervisor. */
const SHARE_ALLOWED = 0.95;

/** However small its limit, a worker may grow by this much from its start, or it could run nothing at all. */
const LEAST_GROWTH_BYTES = 48 * 2 ** 20;

/**
 * Calls `onExceeded` when a worker, with the programs that it runs, is about to use more than `limitBytes`. A batch
 * system would end the whole job for that. Returns a function that ends the watch.
 */
export function watchMemory(
  pid: number,
  programs: Set<number>,
  limitBytes: number,
  onExceeded: () => void,
): () => void {
  const allowedBytes = Math.max(SHARE_ALLOWED * limitBytes - memoryOf(process.pid), memoryOf(pid) + LEAST_GROWTH_BYTES);
  let timer: NodeJS.Timeout;
  const look = (): void => {
    const pids = new Set(programs);
    for (const program of pids) for (const child of childrenOf(program)) pids.add(child);
    let leftBytes = allowedBytes - memoryOf(pid);
    // Forked children share most of their pages, so the exact figure is worth its cost before anything is killed.
    if (leftBytes < sum(pids, memoryOf)) leftBytes -= sum(pids, proportionalMemoryOf);
    else leftBytes -= sum(pids, memoryOf);
    if (leftBytes < 0) return onExceeded();
    timer = setTimeout(look, Math.min(LONGEST_PAUSE_MS, Math.max(SHORTEST_PAUSE_MS, leftBytes / GROWTH_BYTES_PER_MS)));
  };
  look();
  return () => clearTimeout(timer);
}

/** Each thread's young heap takes three semi-spaces of 32 MiB by default, which in a small worker is most of its memory. */
export function youngHeapFlags({ memoryBytes, cores }: Amounts): string[] {
  const mib = Math.ceil(memoryBytes / 2 ** 20 / (cores + 1) / 32);
  return mib < 32 ? [`--max-semi-space-size=${mib}`] : [];
}

/** Leaves out pages of files, which the system can take back. */
export function memoryOf(pid: number): number {
  return kibibytesIn(`/proc/${pid}/status`, /^RssAnon:\s*(\d+)/m);
}

function proportionalMemoryOf(pid: number): number {
  return kibibytesIn(`/proc/${pid}/smaps_rollup`, /^Pss_Anon:\s*(\d+)/m);
}

function kibibytesIn(path: string, field: RegExp): number {
  return 1024 * Number(field.exec(readIfThere(path))?.[1] ?? 0);
}

function childrenOf(pid: number): number[] {
  return childrenOfThread(`/proc/${pid}/task/${pid}`);
}

function sum(pids: Set<number>, bytesOf: (pid: number) => number): number {
  return [...pids].reduce((total, pid) => total + bytesOf(pid), 0);
}
