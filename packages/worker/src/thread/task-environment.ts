import { AsyncLocalStorage } from "node:async_hooks";
import { syncBuiltinESMExports } from "node:module";
import { hostname } from "node:os";
import { allowStructuredClone, taskContext } from "@tsworker/client";
import {
  applyVariableChanges,
  diffVariables,
  TsworkerError,
  type AssignedCall,
  type ContextChanges,
  type ExecutionContext,
} from "@tsworker/protocol";
import { mergeEnvironment, type JobEnvironment } from "../context/job-environment.ts";
import { addThreadCountVariables } from "../thread-count-variables.ts";
import { createEnvironmentProxy } from "./environment-proxy.ts";

type Variables = ReadonlyMap<string, string>;

/** What this module needs of an attempt. */
interface RunningTask {
  readonly task: { call: { spec: AssignedCall } };
  readonly outcome: unknown;
}

interface ClientEnvironment {
  context: ExecutionContext;
  /** The last merged environment, which consecutive calls usually share. */
  cached: { key: string; variables: Variables } | undefined;
}

/** The writes of one attempt, or of all the calls of one actor. */
interface WriteScope {
  writes: Map<string, string | null>;
  variables: Variables;
  /** The context of its subtasks, until the next write. */
  subtaskChanges: ContextChanges | undefined;
}

/** Gives each task of this thread a `process.env` of its own: its script's, merged with the job's and the setups'. */
export class TaskEnvironment {
  /** The error code with which the worker failed to enter the working directory of the current batch. */
  directoryError: string | undefined;
  private readonly job: JobEnvironment;
  private readonly clients = new Map<number, ClientEnvironment>();
  private readonly writeScopes = new WeakMap<object, WriteScope>();
  private readonly setupScope = new AsyncLocalStorage<true>();
  /** A setup claims its thread, so these are all one client's. */
  private readonly setupWrites = new Map<string, string | null>();
  private variablesByCall = new WeakMap<AssignedCall, Variables>();
  /** Native code in Node, such as `os.tmpdir()`, reads this object, so it mirrors `activeVariables`. */
  private readonly nativeEnvironment = process.env;
  private activeVariables: Variables = new Map(Object.entries(process.env as Record<string, string>));
  /** The call whose unmodified environment is the active one. */
  private activeCall: AssignedCall | undefined;
  private lastStartedTask: RunningTask | undefined;

  constructor(job: JobEnvironment) {
    this.job = job;
    process.env = createEnvironmentProxy(this.nativeEnvironment, {
      read: () => this.readVariables(),
      write: (name, value) => this.writeVariable(name, value),
    });
    allowStructuredClone(process.env);
    syncBuiltinESMExports();
  }

  addClient(client: number, context: ExecutionContext): void {
    this.clients.set(client, { context, cached: undefined });
  }

  removeClient(client: number): void {
    this.clients.delete(client);
  }

  /** Activates the environment of a task that is starting. Throws if its working directory is unavailable. */
  enterTask(attempt: RunningTask): void {
    const { spec } = attempt.task.call;
    if (this.directoryError !== undefined) throw this.createDirectoryError(spec);
    this.lastStartedTask = attempt;
    if (spec !== this.activeCall) this.activateTask(attempt);
  }

  /** Modules made the same writes when they loaded in the script, which may have overwritten them since. */
  discardLoadTimeWrites(attempt: RunningTask): void {
    if (attempt.task.call.spec === this.activeCall && attempt === this.lastStartedTask) return;
    this.writeScopes.delete(attempt);
    this.activateTask(attempt);
  }

  /** Calls `setup`, whose writes apply to every later task in this thread. */
  runSetup<Result>(setup: () => Result): Result {
    return this.setupScope.run(true, setup);
  }

  /** Returns the context of the subtasks that `attempt` submits now. It is the same object until the next write. */
  getSubtaskChanges(attempt: RunningTask): ContextChanges | undefined {
    const { client, contextChanges } = attempt.task.call.spec;
    const scope = this.writeScopes.get(getScopeKey(attempt));
    const context = contextChanges ?? this.clients.get(client)?.context;
    if (!scope || !context) return contextChanges;
    return (scope.subtaskChanges ??= {
      directory: context.directory,
      timeZone: context.timeZone,
      variables: [...new Map([...(contextChanges?.variables ?? []), ...scope.writes])],
    });
  }

  private readVariables(): Variables {
    const attempt = getCurrentAttempt();
    // A callback of a long-lived object, such as a connection, runs in the async context of the task that created it.
    const reader = attempt && !attempt.outcome ? attempt : this.lastStartedTask;
    if (reader) this.activateTask(reader);
    return this.activeVariables;
  }

  private writeVariable(name: string, value: string | null): void {
    const attempt = getCurrentAttempt() ?? this.lastStartedTask;
    if (!attempt) return;
    const scopeKey = getScopeKey(attempt);
    const isInSetup = this.setupScope.getStore() === true;
    if (isInSetup) {
      this.setupWrites.set(name, value);
      this.variablesByCall = new WeakMap();
      for (const client of this.clients.values()) client.cached = undefined;
    }
    if (!isInSetup || this.writeScopes.has(scopeKey)) {
      this.writeScopes.set(scopeKey, {
        writes: (this.writeScopes.get(scopeKey)?.writes ?? new Map<string, string | null>()).set(name, value),
        variables: applyVariableChanges(new Map(this.getTaskVariables(attempt)), [[name, value]]),
        subtaskChanges: undefined,
      });
    }
    this.readVariables();
    this.activeCall = undefined;
  }

  private activateTask(attempt: RunningTask): void {
    const variables = this.getTaskVariables(attempt);
    this.activeCall = this.writeScopes.has(getScopeKey(attempt)) ? undefined : attempt.task.call.spec;
    if (variables === this.activeVariables) return;
    for (const [name, value] of diffVariables(this.activeVariables, variables)) {
      if (value === null) delete this.nativeEnvironment[name];
      else this.nativeEnvironment[name] = value;
    }
    this.activeVariables = variables;
  }

  private getTaskVariables(attempt: RunningTask): Variables {
    return (
      this.writeScopes.get(getScopeKey(attempt))?.variables ??
      this.variablesByCall.getOrInsertComputed(attempt.task.call.spec, (call) => this.mergeCallVariables(call))
    );
  }

  private mergeCallVariables({ client, contextChanges, policy }: AssignedCall): Variables {
    const environment = this.clients.get(client);
    // The client has disconnected, so the task is being cancelled.
    if (!environment) return this.activeVariables;
    const key = JSON.stringify([policy.reserves.cores, contextChanges?.variables]);
    if (environment.cached?.key === key) return environment.cached.variables;
    const scriptVariables = applyVariableChanges(
      new Map(environment.context.variables),
      contextChanges?.variables ?? [],
    );
    const variables = applyVariableChanges(mergeEnvironment(this.job, scriptVariables), this.setupWrites);
    addThreadCountVariables(variables, policy.reserves.cores);
    environment.cached = { key, variables };
    return variables;
  }

  private createDirectoryError({ client, contextChanges, name }: AssignedCall): TsworkerError {
    const directory = (contextChanges ?? this.clients.get(client)?.context)?.directory;
    const problem = directory
      ? `the script's working directory ${directory} is not accessible on ${hostname()} (${this.directoryError})`
      : "the script's working directory had been deleted when the task was submitted";
    return new TsworkerError(
      "UNSATISFIABLE",
      `Task ${name} cannot run: ${problem}. Before submitting, call process.chdir() with a directory that exists on the workers.`,
    );
  }
}

function getCurrentAttempt(): RunningTask | undefined {
  return taskContext.getStore() as RunningTask | undefined;
}

/** The calls of an actor share its state, and the environment is part of that. */
function getScopeKey(attempt: RunningTask): object {
  const { call } = attempt.task;
  return call.spec.policy.actor ? call : attempt;
}
