import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf, TsworkerError } from "@tsworker/protocol";

/** A new folder, that only this user can enter, for one worker process to spill to. */
export function createScratchFolder(scratchDirectory = tmpdir()): string {
  try {
    mkdirSync(scratchDirectory, { recursive: true });
    return mkdtempSync(join(resolve(scratchDirectory), "tsworker-"));
  } catch (cause) {
    const message = `Cannot use the scratchDirectory ${scratchDirectory}: ${messageOf(cause)}. Name a folder that jobs can write to.`;
    throw new TsworkerError("INVALID_OPTION", message, { cause });
  }
}

/** A worker and its supervisor both do this, so that it is done whichever is killed. Nothing may keep either from ending. */
export function removeFolders(folders: string[]): void {
  for (const folder of folders) {
    try {
      rmSync(folder, { recursive: true, force: true, maxRetries: 2 });
    } catch (error) {
      console.error(`tsworker: could not remove ${folder}: ${messageOf(error)}`);
    }
  }
}
