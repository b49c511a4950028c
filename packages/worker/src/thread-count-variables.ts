/** The variables by which numerical libraries learn how many threads to start. Left alone, each takes the whole node. */
const VARIABLES = [
  "OMP_NUM_THREADS",
  "OPENBLAS_NUM_THREADS",
  "MKL_NUM_THREADS",
  "NUMEXPR_NUM_THREADS",
  "VECLIB_MAXIMUM_THREADS",
];

/** Sets those that the user has not set to `coreCount`, in the environment of a task or of a worker process. */
export function addThreadCountVariables(variables: Map<string, string>, coreCount: number): void {
  for (const name of VARIABLES) variables.getOrInsert(name, String(coreCount));
}
