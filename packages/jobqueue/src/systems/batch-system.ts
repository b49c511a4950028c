import { writeFileSync } from "node:fs";
import type { Adapter, JobQuery, JobReport, JobRequest } from "../adapters/adapter.ts";
import { directivesOf, getSearchPathFile, requestOf } from "../job-request.ts";
import { batchJobFiles, type JobFiles } from "../job-script.ts";
import type { ClusterSpec } from "../spec.ts";
import { Commands } from "./commands.ts";
import { CommandError, type JobSystem } from "./job-system.ts";
import { writePayload } from "./payload.ts";

/** Well within the length of a command line. */
const IDS_PER_CANCEL = 1000;

/** For a system that takes a call for each job. */
const CANCELS_AT_ONCE = 4;

/** Carries out what an adapter says. */
export class BatchSystem implements JobSystem {
  private readonly adapter: Adapter;
  private readonly spec: ClusterSpec;
  private readonly commands: Commands;
  private inspected: JobRequest | undefined;
  private written: JobFiles | undefined;

  constructor(adapter: Adapter, spec: ClusterSpec, env?: NodeJS.ProcessEnv) {
    this.adapter = adapter;
    this.spec = spec;
    const settings = directivesOf(adapter, requestOf(adapter, spec)).flatMap((directive) =>
      adapter.settingsOf(directive),
    );
    this.commands = new Commands(adapter, spec, settings, env);
  }

  async files(): Promise<JobFiles> {
    return batchJobFiles(this.spec, this.adapter, await this.request());
  }

  async submit(wanted: number): Promise<string[]> {
    const { adapter, commands } = this;
    const request = await this.request();
    this.written ??= await this.write(request);
    const count = adapter.maxArraySize ? Math.min(wanted, request.options.maxArraySize ?? adapter.maxArraySize) : 1;
    const { args, stdin } = adapter.submit(request, count);
    try {
      const { stdout, stderr, describe } = await commands.run(
        "submit",
        args,
        stdin ? this.written.submitted : undefined,
      );
      const ids = adapter.parseJobIds(stdout, count);
      if (ids.length > 0) return ids;
      const kind = commands.kindOf(stderr + stdout);
      throw new CommandError(describe("printed no job id"), kind === "refusal" ? "unread" : kind);
    } catch (error) {
      if (error instanceof CommandError) error.count = count;
      throw error;
    }
  }

  async list(query: JobQuery): Promise<JobReport[] | undefined> {
    let isSilent = true;
    const reports = await this.adapter.list(await this.request(), query, async (program, args) => {
      const output = await this.commands.run(program, args);
      isSilent &&= output.stdout.trim() === "" && !this.adapter.faults.gone?.test(output.stderr);
      return output;
    });
    return isSilent && query.ids.length > 0 ? undefined : reports;
  }

  async cancel(ids: string[], onAnswer?: () => void): Promise<void> {
    const calls: string[][] = [];
    for (let start = 0; start < ids.length; start += IDS_PER_CANCEL)
      calls.push(...this.adapter.cancel(ids.slice(start, start + IDS_PER_CANCEL)));
    let failure: CommandError | undefined;
    const work = async (): Promise<void> => {
      // One job that cannot be cancelled must not save the rest, but a system that is away will refuse them all.
      for (let args; failure?.kind !== "passing" && (args = calls.shift());)
        await this.commands.run("cancel", args).then(onAnswer, (error: CommandError) => (failure = error));
    };
    await Promise.all(Array.from({ length: CANCELS_AT_ONCE }, work));
    if (failure) throw failure;
  }

  private async request(): Promise<JobRequest> {
    if (this.inspected) return this.inspected;
    const { adapter, spec, commands } = this;
    let passing: CommandError | undefined;
    const found = await adapter.inspect?.(requestOf(adapter, spec), (program, args) =>
      commands.run(program, args).catch((error: CommandError) => {
        if (error.kind === "passing") passing = error;
        throw error;
      }),
    );
    // An adapter may do without an answer, but a daemon that is away says nothing about how the site is set up.
    if (passing) throw passing;
    return (this.inspected = requestOf(adapter, spec, found));
  }

  private async write(request: JobRequest): Promise<JobFiles> {
    const files = await this.files();
    writeFileSync(request.scriptFile, files.script, { mode: 0o700 });
    if (request.submitFile !== request.scriptFile) writeFileSync(request.submitFile, files.submitted, { mode: 0o600 });
    if (request.inputFiles) await writePayload(this.spec);
    else if (!this.adapter.passesEnvironment)
      writeFileSync(getSearchPathFile(this.spec), process.env.PATH ?? "", { mode: 0o600 });
    return files;
  }
}
