import { Command, Option } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import type { CleanupFlags } from "./commands/cleanup.ts";
import type { ClusterFlags } from "./commands/cluster.ts";
import type { DashboardFlags } from "./commands/dashboard.ts";
import type { DoctorFlags } from "./commands/doctor.ts";
import type { InitFlags } from "./commands/init.ts";
import type { LogsFlags } from "./commands/logs.ts";
import type { ReportFlags } from "./commands/report.ts";
import type { ScaleFlags } from "./commands/scale.ts";
import type { SchedulerFlags } from "./commands/scheduler.ts";
import type { StatusFlags } from "./commands/status.ts";
import { runWorkers } from "./commands/workers.ts";

const BATCH_SYSTEMS = ["slurm", "pbs", "lsf", "htcondor", "gridengine"];
const RUN = "a run directory or a connection file (default: the latest run in this folder)";

/** Text that is no number is left for the option's own check to name. */
const numeric = (text: string): number | string => (/^\d+$/.test(text) ? Number(text) : text);

function withJobFlags(command: Command): Command {
  return command
    .option("--cores <n>", "cores of the job, one thread each", numeric)
    .option("--processes <n>", "worker processes to divide them among", numeric)
    .option("--memory <size>", "memory of the job, such as 16GiB")
    .option("--gpus <n>", "GPUs of the job", numeric);
}

function withListenFlags(command: Command): Command {
  return command
    .option("--host <address>", "address to listen on")
    .option("--port <n>", "port to listen on, or a range such as 9000-9010")
    .option("--advertise <address...>", "where workers find the scheduler, if not where it listens")
    .option("--interface <name>", "network interface to listen on")
    .option("--heartbeat-timeout <time>", "silence after which a worker counts as lost, such as 60s");
}

function withProfileFlags(command: Command): Command {
  return command
    .option("--profile <name>", "profile in tsworker.config.yaml (default: $TSWORKER_PROFILE, or the file's own)")
    .addOption(
      new Option("--system <name>", "where jobs run, instead of a profile")
        .choices(["local", ...BATCH_SYSTEMS])
        .conflicts("profile"),
    )
    .option("--walltime <time>", "time limit of each job, such as 1h30m")
    .option("--queue <name>", "queue or partition")
    .option("--account <name>", "account to charge")
    .option("--run-directory <folder>", "where logs and the connection file go");
}

// The other commands load their code when they run, since every job pays for what this file imports.
export const program = new Command("tsworker").version(manifest.version).enablePositionalOptions().helpCommand(true);

withJobFlags(program.optionsGroup("Options for workers:"))
  .description(
    "With a connection file and no command, runs workers for that scheduler. Cores and memory default to the allocation.",
  )
  .usage("<command> [options]\n       tsworker <connection-file> [options]")
  .argument("<connection-file>")
  .option(
    "--resource <name=amount>",
    "another amount that the job offers; may be repeated",
    (text, earlier: string[] = []) => [...earlier, text],
  )
  .option("--death-timeout <time>", "how long to keep trying to reach the scheduler (default: 60s)")
  .option("--scratch-directory <folder>", "node-local space for results that do not fit in memory (default: $TMPDIR)")
  .option("--no-peer-transfers", "open no port, and move all data through the scheduler")
  .option("--walltime <time>", "the job's time limit, ahead of which the workers hand over and leave")
  .option("--elapsed <seconds>", "how much of that time has already passed", numeric)
  .option("--pool <name>", "run only the tasks of this pool")
  .option("--job-id <id>", "the batch job that this is")
  .addOption(new Option("--initial-environment-on-stdin").hideHelp())
  .action(runWorkers);

program
  .command("init")
  .description("Detect the batch system and write tsworker.config.yaml.")
  .addOption(new Option("--system <name>", "look only for this one").choices(BATCH_SYSTEMS))
  .option("--force", "replace the file if it is there")
  .option("--json", "print what was found as JSON")
  .action(async (flags: InitFlags) => (await import("./commands/init.ts")).runInit(flags));

withListenFlags(withJobFlags(withProfileFlags(program.command("doctor"))))
  .description("Try one small job, and say how to mend the first step that fails.")
  .option("--timeout <time>", "how long to wait for the job", "10m")
  .option("--json", "print JSON")
  .action(async (flags: DoctorFlags) => (await import("./commands/doctor.ts")).runDoctor(flags));

withListenFlags(withJobFlags(withProfileFlags(program.command("cluster"))))
  .description("Keep a cluster running, for scripts to connect() to.")
  .option("--scale <workers>", "workers to keep", numeric)
  .addOption(
    new Option("--adapt <max>", "follow the work, up to this many workers").argParser(numeric).conflicts("scale"),
  )
  .option("--detach", "run in the background, until `tsworker stop`")
  .addOption(new Option("--in-background").hideHelp())
  .option("--json", "print JSON")
  .action(async (flags: ClusterFlags) => (await import("./commands/cluster.ts")).runCluster(flags));

program
  .command("status")
  .description("Show a cluster's jobs, workers and tasks.")
  .argument("[run]", RUN)
  .option("--watch", "keep it up to date until the cluster ends")
  .option("--json", "print JSON; with --watch, a line for each change")
  .action(async (run: string | undefined, flags: StatusFlags) =>
    (await import("./commands/status.ts")).printStatus(run, flags),
  );

program
  .command("scale")
  .description("Change the size of a running cluster.")
  .argument("<count>", "workers to keep", numeric)
  .argument("[run]", RUN)
  .option("--jobs", "count jobs instead of workers")
  .option("--pool <name>", "change this pool instead of the main kind of job")
  .option("--adapt", "follow the work, with the count as the most")
  .option("--min <count>", "with --adapt, the least to keep (default: 0)", numeric)
  .option("--idle-timeout <time>", "with --adapt, how long an unneeded job is kept")
  .option("--json", "print JSON")
  .action(async (count: unknown, run: string | undefined, flags: ScaleFlags) =>
    (await import("./commands/scale.ts")).runScale(count, run, flags),
  );

program
  .command("logs")
  .description("Show a run's logs, or those of one job or task.")
  .argument("[run]", RUN)
  .option("--job <id>", "only this job's log")
  .option("--task <id>", "only what the task with this currentTask().id printed", numeric)
  .option("--json", "print a line of JSON for each line")
  .action(async (run: string | undefined, flags: LogsFlags) =>
    (await import("./commands/logs.ts")).printLogs(run, flags),
  );

program
  .command("dashboard")
  .description("Print the address of a running cluster's dashboard.")
  .argument("[run]", RUN)
  .option("--json", "print JSON")
  .action(async (run: string | undefined, flags: DashboardFlags) =>
    (await import("./commands/dashboard.ts")).printDashboard(run, flags),
  );

program
  .command("report")
  .description("Write a report on where a run's time went, and print its path.")
  .argument("[run]", RUN)
  .option("--output <file>", "where to write it (default: in the run directory)")
  .option("--format <name>", "html, csv, or trace for Perfetto (default: by the file's ending, or html)")
  .option("--json", "print JSON")
  .action(async (run: string | undefined, flags: ReportFlags) =>
    (await import("./commands/report.ts")).runReport(run, flags),
  );

program
  .command("stop")
  .description("End a running cluster, and cancel its jobs.")
  .argument("[run]", "a run directory or a connection file (default: the one that is running in this folder)")
  .action(async (run: string | undefined) => (await import("./commands/stop.ts")).runStop(run));

program
  .command("cleanup")
  .description("Cancel the jobs that your dead runs have left.")
  .option("--remove-older-than <time>", "also remove the finished runs in .tsworker/ that are this old, such as 7d")
  .option("--dry-run", "only say what would be done")
  .option("--json", "print JSON")
  .action(async (flags: CleanupFlags) => (await import("./commands/cleanup.ts")).runCleanup(flags));

withListenFlags(program.command("scheduler"))
  .description("Run a scheduler alone, for workers started by hand or by srun.")
  .requiredOption("--connection-file <file>", "where to write its address and secret")
  .action(async (flags: SchedulerFlags) => (await import("./commands/scheduler.ts")).runScheduler(flags));
