import { rmSync } from "node:fs";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo, Server, Socket } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { join } from "node:path";
import { WebSocketServer } from "ws";
import { messageOf, TsworkerError } from "../errors.ts";
import { PROTOCOL_VERSION } from "../messages.ts";
import { createSecret, type ConnectionInfo } from "./connection-file.ts";
import { Connection } from "./connection.ts";
import type { ListenSettings } from "./listen-options.ts";
import { createSocketFolder, localServer } from "./local.ts";
import { secureServer, startListening } from "./secure.ts";
import {
  describeMismatch,
  HANDSHAKE_TIMEOUT_MS,
  LINK_HEADER,
  RESUME_HEADER,
  VERSION_HEADER,
  WEBSOCKET_SETTINGS,
  type Gate,
} from "./settings.ts";

export interface Acceptor {
  accept(connection: Connection<unknown>): void;
  /** A socket for large values. */
  serve(socket: Socket): void;
  refused(reason: string): void;
}

export interface Listener {
  info: ConnectionInfo;
  /** Private, and removed with all that is in it by `close`. */
  folder: string;
  /** Stops accepting. Open connections are their owner's to end. */
  close(): void;
}

/** Listens on a TCP port and a private Unix socket, under a new secret. Only peers that prove it reach `acceptor`. */
export async function listen(
  { host, ports, advertised, heartbeatTimeoutMs }: ListenSettings,
  acceptor: Acceptor,
): Promise<Listener> {
  const secret = createSecret();
  const folder = createSocketFolder();
  const socket = join(folder, "socket");
  const gate: Gate = { secret, accept: receptionist(acceptor), refused: (reason) => acceptor.refused(reason) };
  const [local, remote] = [localServer(gate), secureServer(gate)];
  const close = (): void => {
    local.close();
    remote.close();
    rmSync(folder, { recursive: true, force: true });
  };
  try {
    await Promise.all([startListening(local, { path: socket }), startOnFreePort(remote, host, ports)]);
  } catch (cause) {
    close();
    const message = `The scheduler cannot listen: ${messageOf(cause)}. Choose another host or port.`;
    throw new TsworkerError("INVALID_OPTION", message, { cause });
  }
  const bound = remote.address() as AddressInfo;
  const [addresses, port] = [advertised?.addresses ?? addressesOf(bound.address), advertised?.port ?? bound.port];
  return { info: { host: hostname(), socket, addresses, port, heartbeatTimeoutMs, secret }, folder, close };
}

async function startOnFreePort(
  server: Server,
  host: string | undefined,
  { first, last }: ListenSettings["ports"],
): Promise<void> {
  for (let port = first; ; port++) {
    try {
      return await startListening(server, { host, port });
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code !== "EADDRINUSE" || first === last) throw cause;
      if (port === last) throw new Error(`every port from ${first} to ${last} is in use`, { cause });
    }
  }
}

/** Takes a socket that has proved the secret to where it belongs: a new link, an old one, or the large values. */
function receptionist(acceptor: Acceptor): Gate["accept"] {
  const links = new Map<unknown, Connection<unknown>>();
  const webSockets = new WebSocketServer({ ...WEBSOCKET_SETTINGS, noServer: true, clientTracking: false });
  const upgrade = (request: IncomingMessage, socket: Socket, head: Buffer): void => {
    const { [VERSION_HEADER]: version, [LINK_HEADER]: id, [RESUME_HEADER]: resumed } = request.headers;
    const link = links.get(resumed);
    if (version !== String(PROTOCOL_VERSION)) {
      acceptor.refused(describeMismatch(PROTOCOL_VERSION, version));
      turnAway(socket, "426 Upgrade Required");
    } else if (resumed !== undefined && (!link || link.isOver)) turnAway(socket, "410 Gone");
    else {
      webSockets.handleUpgrade(request, socket, head, (opened) => {
        if (link) return link.resume(opened, socket);
        const connection = new Connection(opened, socket);
        if (id !== undefined) links.set(id, connection);
        void connection.closed.then(() => links.delete(id));
        acceptor.accept(connection);
      });
    }
  };
  const http = createServer((_, response) => response.destroy())
    .on("upgrade", upgrade)
    .setTimeout(HANDSHAKE_TIMEOUT_MS);
  return (socket, isForValues) => (isForValues ? acceptor.serve(socket) : void http.emit("connection", socket));
}

function turnAway(socket: Socket, status: string): void {
  socket.on("error", () => socket.destroy());
  socket.end(`HTTP/1.1 ${status}\r\n${VERSION_HEADER}: ${PROTOCOL_VERSION}\r\nContent-Length: 0\r\n\r\n`, () =>
    socket.destroy(),
  );
}

function addressesOf(bound: string): string[] {
  if (bound !== "::" && bound !== "0.0.0.0") return [bound];
  // A link-local IPv6 address means nothing without the name of an interface on the peer's own host.
  const usable = Object.values(networkInterfaces())
    .flatMap((entries) => entries ?? [])
    .filter((entry) => !entry.internal && (entry.family === "IPv4" || (bound === "::" && entry.scopeid === 0)));
  return usable.length > 0 ? usable.map(({ address }) => address) : ["127.0.0.1"];
}
