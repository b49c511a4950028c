import type { AddressInfo } from "node:net";
import { join } from "node:path";
import {
  Courier,
  Garbage,
  localServer,
  secureServer,
  serveValues,
  startListening,
  TsworkerError,
  ValueStore,
} from "@tsworker/protocol";
import type { FromWorker, Route, ToWorker } from "@tsworker/protocol";
import { memoryOf } from "../memory-watch.ts";
import { allocateShared } from "../shared-memory.ts";
import type { WorkerSettings } from "../supervisor-messages.ts";

/** The share of a worker's memory that results may take, and that of all its use from which they give way to tasks. */
const STORE_SHARE = 0.25;
const PRESSURE_SHARE = 0.6;
const PRESSURE_CHECK_MS = 100;

/** What results and the reservations of tasks may take together. */
const RESERVABLE_SHARE = 0.75;

/** What the main thread, and all the others together, may leave uncollected. */
const GARBAGE_SHARE = 1 / 16;
const MOST_GARBAGE_BYTES = 128 * 2 ** 20;

export function garbageAllowed(memoryBytes: number): number {
  return Math.min(MOST_GARBAGE_BYTES, GARBAGE_SHARE * memoryBytes);
}

export interface DepotListener {
  report(message: FromWorker): void;
  /** The store may have caught up. */
  onRelief(): void;
  /** Memory is getting short, so what is only garbage should go now. */
  onPressure(): void;
  onDamage(reason: string): void;
}

/** A worker's large values: it keeps them, fetches and uploads them as the scheduler says, and serves them to peers. */
export class Depot {
  readonly store: ValueStore;
  private readonly settings: WorkerSettings;
  private readonly listener: DepotListener;
  private readonly courier: Courier;
  private readonly garbage: Garbage;
  private leftBytes = Infinity;
  private reservedBytes = 0;
  private isMakingWay = false;

  constructor(settings: WorkerSettings, listener: DepotListener) {
    const { workerId, host, offer } = settings.identity;
    this.garbage = new Garbage(garbageAllowed(offer.memoryBytes));
    this.settings = settings;
    this.listener = listener;
    this.courier = new Courier(settings.courier);
    const store = (this.store = new ValueStore({
      folder: settings.scratchFolder,
      memoryBytes: STORE_SHARE * offer.memoryBytes,
      owner: `Worker ${workerId} on ${host}`,
      advice: "Release results, or set scratchDirectory to a larger disk.",
      allocate: allocateShared,
      onRelief: (bytes) => (bytes > 0 ? this.garbage.add(bytes) : listener.onRelief()),
      // Its results are then made again, like those of any lost worker.
      onDamage: ({ message }) => listener.onDamage(message),
    }));
    let lowestBytes = 0;
    setInterval(() => {
      const othersBytes = memoryOf(process.pid) - store.usedBytes;
      const leftBytes = (this.leftBytes = PRESSURE_SHARE * offer.memoryBytes - othersBytes);
      this.limitStore();
      // Only after growth, or a worker that needs that much would do nothing but collect.
      lowestBytes = Math.min(lowestBytes, othersBytes);
      if (leftBytes > 0 || othersBytes < lowestBytes + GARBAGE_SHARE * offer.memoryBytes) return;
      lowestBytes = othersBytes;
      this.collectGarbage();
    }, PRESSURE_CHECK_MS).unref();
  }

  /** Has results make way for what tasks have reserved, before those start. */
  keepFree(reservedBytes: number): void {
    if (reservedBytes !== this.reservedBytes) {
      this.reservedBytes = reservedBytes;
      this.limitStore();
      this.isMakingWay = reservedBytes > 0 && this.store.isBehind;
    }
    if (!this.isMakingWay || this.store.isBehind) return;
    this.isMakingWay = false;
    this.collectGarbage();
    this.garbage.collectIfDue();
  }

  /** Undefined if it may not listen, or cannot. Its values then go through the scheduler. */
  async listen(): Promise<Route | undefined> {
    const { listenOn, courier } = this.settings;
    if (!listenOn) return undefined;
    const server = ("folder" in listenOn ? localServer : secureServer)({
      secret: courier.secret,
      accept: (socket) => serveValues(socket, this.store, courier.stallMs),
      refused: () => undefined,
    });
    const where = "folder" in listenOn ? { path: join(listenOn.folder, "socket") } : { host: listenOn.host, port: 0 };
    try {
      await startListening(server, where);
    } catch (error) {
      console.error(`tsworker: cannot listen for other workers, so values go through the scheduler: ${String(error)}`);
      return undefined;
    }
    return where.path === undefined ? { host: where.host, port: (server.address() as AddressInfo).port } : where;
  }

  async pull(source: Extract<ToWorker, { type: "pull" }>): Promise<void> {
    const { key, bytes } = source;
    try {
      const arrived = await this.courier.fetch(source, (read) => this.store.receive(key, bytes, read));
      this.listener.report({ type: "pulled", key, arrived });
    } catch (error) {
      const { code, message } = error as TsworkerError;
      this.listener.report({ type: "pulled", key, arrived: false, fault: { code, message } });
    }
  }

  upload(key: number): void {
    const { store } = this;
    // The one error that ends the tries is damage, which the store reports itself.
    this.courier
      .upload(
        key,
        () => store.get(key) !== undefined,
        () => store.open(key),
      )
      .catch(() => undefined);
  }

  private collectGarbage(): void {
    this.garbage.add(Infinity);
    this.listener.onPressure();
  }

  private limitStore(): void {
    const unreservedBytes = RESERVABLE_SHARE * this.settings.identity.offer.memoryBytes - this.reservedBytes;
    this.store.limitTo(Math.min(this.leftBytes, unreservedBytes));
  }
}
