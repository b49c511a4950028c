import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isAlive, project, tsworker } from "./processes.ts";
import { until } from "./setup.ts";

/** A Slurm that keeps its queue as files in `jobs`, and starts as many jobs as the file `room` says. */
const SLURM = {
  "bin/sbatch": `#!/bin/sh
    cd "\${0%/bin/*}"; for script; do :; done
    echo >>submits; id=$(wc -l <submits); mkdir -p jobs
    if [ "$id" -le "$(cat room)" ]; then
      echo "$id|RUNNING|None|$script" >jobs/$id
      SLURM_JOB_ID=$id setsid sh -c 'bash "$0"; sed -i s/RUNNING/FAILED/ "$1"' "$script" jobs/$id >"\${script%/*}/job-$id.log" 2>&1 &
      echo $! >pid-$id
    else echo "$id|PENDING|Resources|$script" >jobs/$id; fi
    echo $id`,
  "bin/squeue": `#!/bin/sh
    cd "\${0%/bin/*}"
    [ ! -e down ] || { echo "slurm_load_jobs error: Unable to contact slurm controller" >&2; exit 1; }
    case $* in *--format=%L) echo UNLIMITED; exit ;; esac
    case $1 in --jobs=*) echo "Invalid job id specified" >&2; exit 1 ;; esac
    cat jobs/* 2>/dev/null; true`,
  "bin/scancel": `#!/bin/bash
    cd "\${0%/bin/*}"
    for id; do [ ! -e pid-$id ] || kill -- -$(cat pid-$id) 2>/dev/null; rm -f jobs/$id pid-$id; done`,
};

/** A project on a login node of that Slurm, for a user who has no other runs. */
export function site(t, { room = 0, profile = "", files = {} } = {}) {
  const config = `profiles:\n  cluster: { system: slurm, cores: 1, memory: 1GiB, maxArraySize: 1, pollInterval: 100ms, ${profile} }`;
  const folder = project(t, { ...SLURM, room: String(room), "tsworker.config.yaml": config, ...files });
  const env = {
    PATH: `${folder}/bin:${process.env.PATH}`,
    XDG_STATE_HOME: join(folder, "state"),
    TSWORKER_PROFILE: "",
  };
  return {
    ...commandsIn(t, folder, env),
    /** The ids of the unfinished jobs. */
    queue: () =>
      execFileSync(join(folder, "bin/squeue"), { encoding: "utf8" }).match(/^\d+(?=\|(PENDING|RUNNING))/gm) ?? [],
  };
}

/** Ways to run the command in a folder. */
export function commandsIn(t, folder, env) {
  const begin = (...args) => tsworker(t, args, { cwd: folder, env });
  const run = (...args) => begin(...args).ended;
  const json = async (...args) => {
    const { stdout, stderr } = await run(...args, "--json");
    if (!stdout) throw new Error(stderr);
    return JSON.parse(stdout);
  };
  /** Starts a cluster in the background. `crash` kills its processes as a failing login node would. */
  const detach = async (...args) => {
    const { connectionFile, runDirectory } = await json("cluster", "--detach", ...args);
    const recordFile = connectionFile.replace("connection-", "run-");
    const { pid } = JSON.parse(readFileSync(recordFile, "utf8"));
    const keeper = Number(/^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
    const gone = () => until("its processes are gone", () => ![keeper, pid].some(isAlive));
    const end = (signal) => {
      for (const each of [keeper, pid]) if (isAlive(each)) process.kill(each, signal);
      return gone();
    };
    t.teardown(() => end("SIGTERM"));
    return { connectionFile, runDirectory, recordFile, gone, crash: () => end("SIGKILL") };
  };
  return { folder, env, begin, run, json, detach };
}
