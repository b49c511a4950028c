import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { connect, createServer, type OnReadOpts, type Server, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf, TsworkerError } from "../errors.ts";
import { HANDSHAKE_TIMEOUT_MS, type Gate } from "./settings.ts";

// Nobody else can reach or overhear a Unix socket in a private folder, so it needs no encryption, which would halve its
// speed. Both ends still prove the secret first. Each greeting is one small write, which such a socket delivers whole.

/** A caller's greeting is a byte that says whether it comes for large values, a nonce, and its proof for those. */
const CHALLENGE_BYTES = 1 + 16;
const PROOF_BYTES = 32;

/** A Unix socket's path is cut off at about 104 bytes, and ours adds 25 to its folder's. */
const MAX_SOCKET_FOLDER_BYTES = 75;

/** A new folder that only this user can enter, with a path short enough for a socket. */
export function createSocketFolder(): string {
  try {
    return mkdtempSync(join(Buffer.byteLength(tmpdir()) <= MAX_SOCKET_FOLDER_BYTES ? tmpdir() : "/tmp", "tsworker-"));
  } catch (cause) {
    const message = `Cannot make a temporary folder: ${messageOf(cause)}. Set TMPDIR to one that you can write.`;
    throw new TsworkerError("INVALID_OPTION", message, { cause });
  }
}

export function localServer({ secret, accept, refused }: Gate): Server {
  const greet = (socket: Socket): void => {
    const deadline = setTimeout(() => socket.destroy(), HANDSHAKE_TIMEOUT_MS).unref();
    socket.on("error", () => socket.destroy());
    socket.once("data", (greeting: Buffer) => {
      const challenge = greeting.subarray(0, CHALLENGE_BYTES);
      if (!isProof(greeting.subarray(CHALLENGE_BYTES), proofOf(secret, "caller", challenge))) {
        // An answer, or the caller would take it for a passing fault.
        socket.end(Buffer.alloc(PROOF_BYTES), () => socket.destroy());
        return refused("it did not prove the secret");
      }
      clearTimeout(deadline);
      socket.write(proofOf(secret, "listener", challenge));
      accept(socket, challenge[0] === 1);
    });
  };
  return createServer(greet).on(
    "error",
    (error: NodeJS.ErrnoException) => error.syscall !== "listen" && refused(error.message),
  );
}

/** As a TLS socket does, it emits "secureConnect" once the listener has proved the secret, and else fails with `EPROTO`. */
export function connectLocally(path: string, secret: string, onread: OnReadOpts | undefined): Socket {
  const challenge = randomBytes(CHALLENGE_BYTES).fill(onread ? 1 : 0, 0, 1);
  let isProven = false;
  const check = (answer: Uint8Array): boolean => {
    isProven = isProof(answer, proofOf(secret, "listener", challenge));
    if (isProven) socket.emit("secureConnect");
    else socket.destroy(Object.assign(new Error("it did not prove the secret"), { code: "EPROTO" }));
    return true;
  };
  const callback: OnReadOpts["callback"] = (count, buffer) =>
    isProven ? onread!.callback(count, buffer) : check(buffer.subarray(0, count));
  const socket = connect({ path, ...(onread && { onread: { buffer: onread.buffer, callback } }) });
  if (!onread) socket.once("data", check);
  socket.once("end", () => isProven || socket.destroy(new Error("it closed the socket")));
  socket.write(Buffer.concat([challenge, proofOf(secret, "caller", challenge)]));
  return socket;
}

function proofOf(secret: string, role: "caller" | "listener", challenge: Uint8Array): Buffer {
  return createHmac("sha256", Buffer.from(secret, "hex")).update(role).update(challenge).digest();
}

function isProof(given: Uint8Array, expected: Buffer): boolean {
  return given.length === PROOF_BYTES && timingSafeEqual(given, expected);
}
