/** Threads run the user's ES modules from memory, which Node allows only behind the first flag. */
export const WORKER_NODE_FLAGS = ["--experimental-vm-modules", "--disable-warning=ExperimentalWarning"];
