import { randomUUID } from "node:crypto";
import { isIPv6, type Socket } from "node:net";
import { hostname } from "node:os";
import type { TLSSocket } from "node:tls";
import { WebSocket, type ClientOptions } from "ws";
import { TsworkerError } from "../errors.ts";
import { PROTOCOL_VERSION, type Hello, type Route } from "../messages.ts";
import type { ConnectionInfo } from "./connection-file.ts";
import { Connection } from "./connection.ts";
import { connectSecurely } from "./secure.ts";
import {
  describeMismatch,
  HANDSHAKE_TIMEOUT_MS,
  LINK_HEADER,
  RESUME_HEADER,
  VERSION_HEADER,
  WEBSOCKET_SETTINGS,
} from "./settings.ts";

/** An address that neither answers nor fails this soon is joined by the next, since firewalls drop in silence. */
const HEAD_START_MS = 500;

/** Each try to take up a cut link, and the pause after it. The heartbeat timeout ends them. */
const REDIAL_TIMEOUT_MS = 5000;
const REDIAL_PAUSE_MS = 250;

/** A link to the scheduler, and the route that led there. */
export type Dialled<Outgoing> = Connection<Outgoing> & { route: Route };

interface Miss {
  text: string;
  /** Something answered and turned us down, or failed to prove the secret. */
  refused: boolean;
  /** The host answered that nothing listens there. */
  isDeserted?: boolean;
}

/** No route led to the scheduler. If `refused`, trying again with the same file will not help. */
export class DialError extends TsworkerError {
  readonly refused: boolean;

  constructor(misses: Miss[]) {
    const refused = misses.some((miss) => miss.refused);
    const advice = refused
      ? ""
      : " If it is running, give it a `host`, `interface` or `advertise` that this machine can reach.";
    super(
      "CONNECTION_LOST",
      `Could not connect to the scheduler. ${misses.map(({ text }) => `${text}.`).join(" ")}${advice}`,
    );
    this.refused = refused;
  }
}

/** Connects by the first route that leads to a scheduler with the same secret, and introduces this peer. */
export async function dial<Outgoing>(
  info: ConnectionInfo,
  hello: Hello,
  timeoutMs = HANDSHAKE_TIMEOUT_MS,
): Promise<Dialled<Outgoing>> {
  const routes: Route[] = info.addresses.map((host) => ({ host, port: info.port }));
  if (info.host === hostname()) routes.unshift({ path: info.socket });
  const id = randomUUID();
  const connection = await firstToOpen(routes, { secret: info.secret, timeoutMs, headers: { [LINK_HEADER]: id } });
  const again = { secret: info.secret, timeoutMs: REDIAL_TIMEOUT_MS, headers: { [RESUME_HEADER]: id } };
  connection.redial = () => redial(connection, again);
  connection.send([hello]);
  connection.beat(info.heartbeatTimeoutMs, { dropIfSilent: true });
  return connection;
}

interface Call {
  secret: string;
  timeoutMs: number;
  headers: Record<string, string>;
}

/** A network that fails is silent or resets. Only a host whose scheduler has gone says that nothing listens. */
function redial(connection: Dialled<unknown>, call: Call): void {
  if (connection.isOver) return;
  const [webSocket, socket] = open(connection.route, call, ({ text, refused, isDeserted }) => {
    if (refused || isDeserted) connection.drop(`its link was cut, and could not be taken up again. ${text}`);
    else setTimeout(redial, REDIAL_PAUSE_MS, connection, call).unref();
  });
  socket.unref();
  webSocket.once("open", () => connection.resume(webSocket, socket));
}

function firstToOpen(routes: Route[], call: Call): Promise<Dialled<unknown>> {
  return new Promise((resolve, reject) => {
    const attempts = new Set<WebSocket>();
    const misses: Miss[] = [];
    const untried = [...routes];
    let timer: NodeJS.Timeout | undefined;
    const tryNext = (): void => {
      clearTimeout(timer);
      const route = untried.shift();
      if (!route) return attempts.size === 0 ? reject(new DialError(misses)) : undefined;
      timer = setTimeout(tryNext, HEAD_START_MS);
      const [webSocket, socket] = open(route, call, (miss) => {
        if (!attempts.delete(webSocket)) return;
        misses.push(miss);
        // The private socket can only be our own scheduler's, so its refusal settles the matter.
        if (miss.refused && "path" in route) untried.length = 0;
        tryNext();
      });
      attempts.add(webSocket);
      webSocket.once("open", () => {
        clearTimeout(timer);
        const losers = [...attempts].filter((other) => other !== webSocket);
        attempts.clear();
        for (const loser of losers) loser.terminate();
        resolve(Object.assign(new Connection(webSocket, socket), { route }));
      });
    };
    tryNext();
  });
}

function open(route: Route, { secret, timeoutMs, headers }: Call, onMiss: (miss: Miss) => void): [WebSocket, Socket] {
  const socket = connectSecurely(route, secret);
  const where = "path" in route ? route.path : `${isIPv6(route.host) ? `[${route.host}]` : route.host}:${route.port}`;
  let isDecided = false;
  const miss = (why: string, refused: boolean, isDeserted?: boolean): void => {
    if (!isDecided) onMiss({ text: `At ${where}: ${why}`, refused, isDeserted });
    isDecided = true;
  };
  const webSocket = new WebSocket("wss://scheduler/", {
    ...WEBSOCKET_SETTINGS,
    createConnection: whenProven(socket),
    headers: { ...headers, [VERSION_HEADER]: String(PROTOCOL_VERSION) },
    // Masking protects proxies from browsers. Inside TLS it would only cost time.
    generateMask: (mask) => void mask.fill(0),
  });
  const timer = setTimeout(() => socket.destroy(new Error("no answer in time")), timeoutMs).unref();
  webSocket.once("open", () => {
    clearTimeout(timer);
    isDecided = true;
  });
  webSocket.once("unexpected-response", (_, response) => {
    const version = response.headers[VERSION_HEADER];
    miss(
      version === String(PROTOCOL_VERSION)
        ? "the scheduler has given it up"
        : describeMismatch(version, PROTOCOL_VERSION),
      true,
    );
    webSocket.terminate();
  });
  webSocket.on("error", (error: NodeJS.ErrnoException) => {
    if (!isDecided) socket.destroy();
    const unproven = Boolean((socket as TLSSocket).authorizationError) || /^(EPROTO|ERR_SSL_)/.test(error.code ?? "");
    miss(
      unproven ? "what listens there does not share the secret in the connection file" : (error.code ?? error.message),
      unproven,
      error.code === "ECONNREFUSED",
    );
  });
  return [webSocket, socket];
}

/** Hands a socket to a WebSocket only once its greetings are over. */
export function whenProven(socket: Socket): ClientOptions["createConnection"] {
  const create = (_: unknown, done: (error: Error | null, socket?: Socket) => void): void =>
    void socket.on("error", done).once("secureConnect", () => done(null, socket.off("error", done)));
  // Node also takes a socket by callback, which the types leave out.
  return create as unknown as ClientOptions["createConnection"];
}
