import type { Socket } from "node:net";
import { MAX_MESSAGE_BYTES } from "../limits.ts";

export const WEBSOCKET_SETTINGS = { perMessageDeflate: false, maxPayload: MAX_MESSAGE_BYTES } as const;

/** A link is named when it is first made, and by the second header when a new socket is to take it up. */
export const LINK_HEADER = "tsworker-link";
export const RESUME_HEADER = "tsworker-resume";

/** The version goes in a header, so that it can be read whatever else a version changes. */
export const VERSION_HEADER = "tsworker-protocol";

/** Generous, since a loaded login node can be slow, yet a silent peer must not hold a socket for ever. */
export const HANDSHAKE_TIMEOUT_MS = 20_000;

export function describeMismatch(scheduler: unknown, peer: unknown): string {
  return `the scheduler speaks protocol version ${String(scheduler)} and its peer version ${String(peer)}. Install the same tsworker for both`;
}

/** What a server does with those who call. Only one that has proved the secret reaches `accept`. */
export interface Gate {
  secret: string;
  accept: (socket: Socket, isForValues: boolean) => void;
  refused: (reason: string) => void;
}
