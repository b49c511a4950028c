import { connect, isIP } from "node:net";
import { hostname } from "node:os";
import {
  faultOf,
  formatDuration,
  HANDSHAKE_TIMEOUT_MS,
  serveValues,
  ValueStore,
  FromClient,
  FromSupervisor,
  FromWorker,
  Hello,
  listen,
  readExecutionContext,
  removeConnectionFile,
  TsworkerError,
  writeConnectionFile,
} from "@tsworker/protocol";
import type { Connection, Listener, ListenSettings, Logger, Status, WorkerHello } from "@tsworker/protocol";
import { flush, handle } from "./core/core.ts";
import { demandOf, type Demand } from "./core/demand.ts";
import type { ClusterEvent, Command, Event, Message } from "./core/events.ts";
import { State, type PeerId } from "./core/state.ts";
import { statusOf } from "./core/status.ts";
import { TICK_MS } from "./core/timing.ts";
import { Recorder, type RunSettings } from "./event-log/recorder.ts";
import { Inspector } from "./inspector.ts";

/** A port scan should not fill the disk with refusals. */
const REFUSALS_LOGGED = 100;

const CHECK_WAITS_MS = 5000;

/** Modest, since a login node is shared. */
const DEFAULT_MEMORY_BYTES = 256 * 2 ** 20;

/** Time for a dying process to close all its sockets. */
const PROBE_DELAY_MS = 200;

export interface SchedulerSettings extends ListenSettings, RunSettings {
  connectionFile: string;
  /** The most that it holds of values in memory. */
  memoryBytes?: number;
}

/** The shell around the core: it turns connections and timers into events, and carries out the commands. */
export class Scheduler {
  /** Called when `demand()` may have changed in a way that matters for scaling. */
  onChange = (): void => undefined;
  /** What clients can ask of whatever hosts the scheduler, by name. Each checks its own argument. */
  readonly services = new Map<string, (argument: unknown) => unknown>();
  readonly recorder: Recorder;
  readonly inspector: Inspector;
  private readonly state = new State();
  private readonly connections = new Map<PeerId, Connection<Message>>();
  private readonly settings: SchedulerSettings;
  private readonly log: Logger;
  /** Jobs may inherit this environment, and workers compare theirs with it to find what the job has set. */
  private readonly context = readExecutionContext();
  private listener: Listener | undefined;
  private store: ValueStore | undefined;
  private nextPeer = 0;
  private refusals = 0;
  private flushDue = false;

  constructor(settings: SchedulerSettings, log: Logger) {
    this.settings = settings;
    this.log = log;
    this.recorder = this.state.journal = new Recorder(settings, this.state, (text) => log.warn(text));
    this.inspector = new Inspector(this.state, this.recorder);
    this.services.set("report", () => this.recorder.read());
  }

  /** Listens, and writes the connection file. */
  async start(): Promise<void> {
    this.listener = await listen(this.settings, {
      accept: (connection) => this.accept(connection),
      serve: (socket) =>
        serveValues(socket.unref(), this.store!, this.settings.heartbeatTimeoutMs, (key, fault) => {
          if (fault) this.log.warn(fault.message);
          this.dispatch({ type: "stored", key, fault });
        }),
      refused: (reason) => {
        if (this.refusals++ < REFUSALS_LOGGED) this.log.warn(`Refused a connection: ${reason}.`);
      },
    });
    this.store = new ValueStore({
      folder: this.listener.folder,
      memoryBytes: this.settings.memoryBytes ?? DEFAULT_MEMORY_BYTES,
      owner: "The scheduler",
      advice: "Release results, raise schedulerMemory, or set TMPDIR to a larger disk.",
      allocate: (bytes) => Buffer.allocUnsafeSlow(bytes),
    });
    writeConnectionFile(this.settings.connectionFile, this.listener.info);
    this.recorder.start(this.store);
    const tick = (): void => this.dispatch({ type: "tick", nowMs: Math.round(performance.now()) });
    tick();
    setInterval(tick, TICK_MS).unref();
    setInterval(() => this.dispatch({ type: "check-waits" }), CHECK_WAITS_MS).unref();
    const { addresses, port } = this.listener.info;
    this.log.info({ addresses, port }, "The scheduler is listening.");
  }

  tell(event: ClusterEvent): void {
    this.dispatch(event);
  }

  status(): Status {
    return statusOf(this.state);
  }

  demand(pool: string): Demand {
    return demandOf(this.state, pool);
  }

  get workerCount(): number {
    return this.state.workers.size;
  }

  /** Tells the workers to exit, and ends every connection. */
  async close(): Promise<void> {
    if (!this.listener) return;
    this.listener.close();
    removeConnectionFile(this.settings.connectionFile, this.listener.info.secret);
    this.listener = undefined;
    for (const peer of this.state.supervisors.values()) this.connections.get(peer)?.send([{ type: "shut-down" }]);
    for (const peer of this.state.clients.keys()) this.connections.get(peer)?.send([{ type: "closing" }]);
    await Promise.all(Array.from(this.connections.values(), (connection) => connection.end()));
    await this.recorder.close();
  }

  private accept(connection: Connection<Message>): void {
    const peer = this.nextPeer++;
    let name = "A peer";
    this.connections.set(peer, connection);
    const helloMs = Math.min(HANDSHAKE_TIMEOUT_MS, this.settings.heartbeatTimeoutMs);
    const deadline = setTimeout(
      () => connection.drop(`it did not say who it is within ${formatDuration(helloMs)}`),
      helloMs,
    ).unref();
    connection.receive(Hello, (hello) => {
      clearTimeout(deadline);
      connection.onLink = (isUp) => {
        this.log.info(`${name} ${isUp ? "is back" : "is cut off"}.`);
        this.dispatch({ type: "link", peer, isUp });
        if (!isUp && hello.type === "worker") setTimeout(dropIfDead, PROBE_DELAY_MS, connection, hello).unref();
      };
      name = hello.type === "worker" ? `Worker ${hello.workerId}` : `A ${hello.type}`;
      this.log.info(hello, `${name} joined.`);
      if (hello.type === "supervisor") connection.send([{ type: "context", context: this.context }]);
      this.dispatch({ type: "joined", peer, hello });
      // A script may block its event loop for as long as it likes.
      connection.beat(this.settings.heartbeatTimeoutMs, { dropIfSilent: hello.type !== "client" });
      if (hello.type === "client")
        connection.receive(FromClient, (message) =>
          message.type === "ask"
            ? void this.answer(connection, message)
            : this.dispatch({ type: "client-message", peer, message }),
        );
      else if (hello.type === "worker")
        connection.receive(FromWorker, (message) => this.dispatch({ type: "worker-message", peer, message }));
      else connection.receive(FromSupervisor, (message) => this.dispatch({ type: "supervisor-message", message }));
    });
    void connection.closed.then((ending) => {
      this.log.info(`${name} left: ${ending.reason}.`);
      this.connections.delete(peer);
      this.dispatch({ type: "left", peer, ...ending });
    });
  }

  private async answer(
    connection: Connection<Message>,
    { id, service, argument }: Extract<FromClient, { type: "ask" }>,
  ): Promise<void> {
    try {
      const serve = this.services.get(service);
      if (!serve)
        throw new TsworkerError("INVALID_OPTION", `This scheduler runs without a cluster, so it cannot ${service}.`);
      connection.send([{ type: "answer", id, value: await serve(argument) }]);
    } catch (error) {
      connection.send([{ type: "answer", id, fault: faultOf(error) }]);
    }
  }

  private dispatch(event: Event): void {
    this.state.clockMs = this.recorder.nowMs();
    handle(this.state, event);
    if (this.flushDue) return;
    this.flushDue = true;
    // Everything that arrives in this turn of the event loop is answered together.
    setImmediate(() => {
      this.flushDue = false;
      this.state.clockMs = this.recorder.nowMs();
      for (const command of flush(this.state)) this.perform(command);
    });
  }

  private perform(command: Command): void {
    if (command.type === "send") this.connections.get(command.peer)?.send(command.messages);
    else if (command.type === "remind") setTimeout(() => this.dispatch(command.event), command.afterMs).unref();
    else if (command.type === "drop") this.connections.get(command.peer)?.drop(command.reason);
    else if (command.type === "discard") this.store!.delete(command.key);
    else this.onChange();
  }
}

/** A killed process and a cut link look alike, but only for the first does its host say that its port is closed. */
function dropIfDead(connection: Connection<Message>, { route, host }: WorkerHello): void {
  if (!route || "path" in route || !isIP(route.host) || !connection.isDown) return;
  // Through a tunnel, the worker's loopback address is not ours.
  if (/^(127\.|::1$)/.test(route.host) && host !== hostname()) return;
  const probe = connect(route.port, route.host).unref();
  probe.setTimeout(HANDSHAKE_TIMEOUT_MS, () => probe.destroy()).once("connect", () => probe.destroy());
  probe.on("error", ({ code }: NodeJS.ErrnoException) => {
    if (code === "ECONNREFUSED" && connection.isDown) connection.drop("its process has ended");
  });
}
