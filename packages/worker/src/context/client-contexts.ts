import { getTimeZone, type AssignedCall, type ExecutionContext } from "@tsworker/protocol";
import type { ThreadProfile, ThreadRequirements } from "../process/state.ts";
import { getNodePath, hasOverride, type JobEnvironment } from "./job-environment.ts";

/** The base contexts of a worker's clients, from which it derives the thread that each call requires. */
export class ClientContexts {
  /** The profile of the threads that start before any task has arrived. */
  readonly defaultProfile: ThreadProfile;
  private readonly job: JobEnvironment;
  private readonly processTimeZone = getTimeZone();
  private readonly processLocale = navigator.language;
  private readonly clients = new Map<number, { context: ExecutionContext; profile: ThreadProfile }>();

  constructor(job: JobEnvironment, clusterNodeFlags: string[]) {
    this.job = job;
    this.defaultProfile = this.createProfile({
      timeZone: this.processTimeZone,
      locale: this.processLocale,
      nodeFlags: clusterNodeFlags,
      nodePath: process.env.NODE_PATH ?? "",
    });
  }

  add(client: number, context: ExecutionContext): void {
    const profile = this.createProfile({ ...context, nodePath: getNodePath(this.job, context) });
    this.clients.set(client, { context, profile });
  }

  delete(client: number): void {
    this.clients.delete(client);
  }

  get(client: number): ExecutionContext | undefined {
    return this.clients.get(client)?.context;
  }

  getRequirements({ client, contextChanges }: AssignedCall): ThreadRequirements | undefined {
    const base = this.clients.get(client);
    if (!base) return undefined;
    const { directory, timeZone } = contextChanges ?? base.context;
    return {
      directory: this.job.hasSharedFilesystem && !this.job.hasChangedDirectory ? directory : undefined,
      profile: timeZone === base.context.timeZone ? base.profile : this.createProfile({ ...base.profile, timeZone }),
    };
  }

  private createProfile(options: Omit<ThreadProfile, "key" | "needsOwnProcess">): ThreadProfile {
    const { nodeFlags, nodePath } = options;
    const timeZone = hasOverride(this.job, /^TZ$/) ? this.processTimeZone : options.timeZone;
    const locale = hasOverride(this.job, /^(LC_ALL|LC_MESSAGES|LANG)$/) ? this.processLocale : options.locale;
    return {
      key: JSON.stringify([timeZone, locale, nodeFlags, nodePath]),
      needsOwnProcess: timeZone !== this.processTimeZone || locale !== this.processLocale,
      timeZone,
      locale,
      nodeFlags,
      nodePath,
    };
  }
}
