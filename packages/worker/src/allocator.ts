/**
 * Left alone, glibc keeps freed blocks of up to 32 MiB, so a worker that has spilled its results would be no smaller
 * for it. Blocks that it gives back must be paged in again, which huge pages make cheap.
 */
const TUNABLES = `glibc.malloc.mmap_threshold=${2 ** 21}:glibc.malloc.trim_threshold=${2 ** 23}:glibc.malloc.hugetlb=1`;

/** The addition to a worker process's environment. The user's own settings come last, and so count. */
export function tunedAllocator({ GLIBC_TUNABLES }: NodeJS.ProcessEnv): Record<string, string> {
  return { GLIBC_TUNABLES: GLIBC_TUNABLES ? `${TUNABLES}:${GLIBC_TUNABLES}` : TUNABLES };
}

/** Keeps the tuning from the programs that tasks start. */
export function forgetTuning(): void {
  const usersOwn = process.env.GLIBC_TUNABLES?.slice(TUNABLES.length + 1);
  if (usersOwn) process.env.GLIBC_TUNABLES = usersOwn;
  else delete process.env.GLIBC_TUNABLES;
}
