import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "tsworker";
import { tsworker } from "./processes.ts";
import { tempFolder, until } from "./setup.ts";

/** A scheduler alone and a client of it, for tests that start and end each job themselves. */
export async function loneScheduler(t, flags = [], options = {}) {
  const connectionFile = join(tempFolder(t), "connection.json");
  // Its socket's folder goes there too, since the test ends it with SIGKILL.
  const env = { TMPDIR: tempFolder(t), ...options.env };
  const scheduler = tsworker(t, ["scheduler", "--connection-file", connectionFile, ...flags], { env });
  await until("the scheduler listens", () => existsSync(connectionFile));
  const client = await connect(connectionFile);
  t.teardown(() => client.close());
  let jobs = 0;
  /** Resolves once its one worker has joined. */
  const startJob = async (file = connectionFile, jobFlags = []) => {
    const id = `job-${jobs++}`;
    const job = tsworker(t, [file, "--cores", "1", "--memory", "2GiB", "--job-id", id, ...jobFlags], { env });
    const find = async () => (await client.status()).workers.find(({ jobId }) => jobId === id);
    const { pid } = await until(`${id} has joined`, find);
    const kill = () => [job.child.pid, pid].forEach((target) => process.kill(target, "SIGKILL"));
    return { ...job, pid, kill };
  };
  return { scheduler, connectionFile, client, startJob };
}

export function peakMemoryOf(pid) {
  return 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
}

export function bytesReadBy(pid) {
  return Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]);
}

export function parentOf(pid) {
  return Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
}
