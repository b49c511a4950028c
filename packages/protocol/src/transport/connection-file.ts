import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as v from "valibot";
import { SPILL_PREFIX } from "../bulk/store.ts";
import { messageOf, TsworkerError } from "../errors.ts";

const SECRET_BYTES = 32;

const ConnectionInfo = v.object({
  /** The scheduler's host name. Only peers on that host try `socket`. */
  host: v.string(),
  socket: v.string(),
  addresses: v.array(v.string()),
  port: v.number(),
  heartbeatTimeoutMs: v.number(),
  secret: v.pipe(v.string(), v.hexadecimal(), v.length(2 * SECRET_BYTES)),
});
/** All that a peer needs to reach a scheduler and prove that it may. */
export type ConnectionInfo = v.InferOutput<typeof ConnectionInfo>;

export function createSecret(): string {
  return randomBytes(SECRET_BYTES).toString("hex");
}

export function writeConnectionFile(path: string, info: ConnectionInfo): void {
  // A fresh file, then a rename: the secret never lands in a file that others can read, and no reader sees half of it.
  const draft = `${path}.${randomBytes(4).toString("hex")}`;
  try {
    writeFileSync(draft, `${JSON.stringify(info, null, 2)}\n`, { mode: 0o600, flag: "wx" });
    renameSync(draft, path);
  } catch (cause) {
    if (existsSync(draft)) rmSync(draft);
    throw new TsworkerError("INVALID_OPTION", `Cannot write the connection file ${path}: ${messageOf(cause)}.`, {
      cause,
    });
  }
}

/** Removes the file and its scheduler's socket and spilled values, unless it is gone or, going by `secret`, is another scheduler's by now. */
export function removeConnectionFile(path: string, secret?: string): void {
  try {
    const info = readConnectionFile(path);
    if (secret !== undefined && info.secret !== secret) return;
    rmSync(path);
    const folder = dirname(info.socket);
    rmSync(info.socket);
    for (const name of readdirSync(folder)) if (name.startsWith(SPILL_PREFIX)) rmSync(join(folder, name));
    rmdirSync(folder);
  } catch {
    // What is left names a scheduler that no longer answers, which does no harm.
  }
}

/** Throws `CONNECTION_LOST` if the file is not there (yet), and `INVALID_OPTION` if it is no connection file. */
export function readConnectionFile(path: string): ConnectionInfo {
  let text;
  try {
    text = new TextDecoder().decode(readFileSync(path));
  } catch (cause) {
    throw new TsworkerError("CONNECTION_LOST", `Cannot read the connection file: ${messageOf(cause)}.`, { cause });
  }
  // The parsers' own messages quote the input, which may hold the secret.
  const { success, output, issues } = v.safeParse(v.pipe(v.string(), v.parseJson(), ConnectionInfo), text);
  if (success) return output;
  const field = v.getDotPath(issues[0]);
  const problem = field ? `its "${field}" is missing or malformed` : "it is not a JSON object";
  throw new TsworkerError("INVALID_OPTION", `Cannot use the connection file ${path}: ${problem}.`);
}
