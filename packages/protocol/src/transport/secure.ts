import { once } from "node:events";
import type { ListenOptions, OnReadOpts, Server, Socket } from "node:net";
import { connect, createServer } from "node:tls";
import { MAX_UNPROVEN_CONNECTIONS } from "../limits.ts";
import type { Route } from "../messages.ts";
import { connectLocally } from "./local.ts";
import { HANDSHAKE_TIMEOUT_MS, type Gate } from "./settings.ts";

/** With a pre-shared key, this gives encryption and proof of the secret both ways, with no certificates. */
const TLS_SETTINGS = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const;

const PSK_IDENTITY = "tsworker";

/** Names a link for large values in the TLS handshake, so that it can share the scheduler's one port. */
const VALUES_PROTOCOL = "tsworker-values";

export function secureServer({ secret, accept, refused }: Gate, maxUnproven = MAX_UNPROVEN_CONNECTIONS): Server {
  const key = Buffer.from(secret, "hex");
  const options = { handshakeTimeout: HANDSHAKE_TIMEOUT_MS, noDelay: true, ALPNProtocols: [VALUES_PROTOCOL] };
  // By the peer's address, which is all that a raw socket and its secure one have in common.
  const unproven = new Map<string, Socket>();
  const nameOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;
  return createServer({ ...TLS_SETTINGS, ...options, pskCallback: () => key })
    .on("connection", (socket: Socket) => {
      const name = nameOf(socket);
      unproven.set(name, socket);
      socket.once("close", () => unproven.get(name) === socket && unproven.delete(name));
      if (unproven.size <= maxUnproven) return;
      // The oldest goes, or idle strangers could lock out everyone who has the secret.
      const [[oldestName, oldest]] = unproven as unknown as [[string, Socket]];
      unproven.delete(oldestName);
      oldest.destroy();
      refused(`LIMIT_EXCEEDED, as more than ${maxUnproven} connections had yet to prove the secret`);
    })
    .on("secureConnection", (socket) => {
      unproven.delete(nameOf(socket));
      accept(socket, socket.alpnProtocol === VALUES_PROTOCOL);
    })
    .on("error", (error: NodeJS.ErrnoException) => error.syscall !== "listen" && refused(error.message))
    .on("tlsClientError", (error: NodeJS.ErrnoException, socket) => {
      socket.destroy();
      refused(`it did not prove the secret (${error.code})`);
    });
}

export async function startListening(server: Server, where: ListenOptions): Promise<void> {
  await once(server.listen({ ...where, backlog: MAX_UNPROVEN_CONNECTIONS }), "listening");
}

/** Emits "secureConnect" once both ends have proved the secret. With `onread`, it is a socket for large values. */
export function connectSecurely(route: Route, secret: string, onread?: OnReadOpts): Socket {
  if ("path" in route) return connectLocally(route.path, secret, onread);
  return connect({
    // A route comes in a message, whose other fields must not become options.
    host: route.host,
    port: route.port,
    ...(onread && { onread, ALPNProtocols: [VALUES_PROTOCOL] }),
    ...TLS_SETTINGS,
    pskCallback: () => ({ psk: Buffer.from(secret, "hex"), identity: PSK_IDENTITY }),
    // TLS falls back to certificates when a server lacks the key. Only that fallback runs these checks, so they always fail.
    rejectUnauthorized: true,
    ca: [],
    checkServerIdentity: () => new Error("it offered a certificate instead of the secret"),
  }).setNoDelay();
}
