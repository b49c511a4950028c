import { fileURLToPath } from "node:url";
import type { Script } from "../analysis/script.ts";
import { getPackageRoot } from "./installed-packages.ts";
import { isEntryScript, isLocalFile } from "./resolve.ts";

/** Code of an entry module is sent by value, a project module is sent as source, and a package is read from disk. */
export type FileKind = "entry" | "project" | "package";

const MAX_STACK_FRAMES = 200;

const entryModules = new Set<string>();
const kindsByPath = new Map<string, FileKind>();

/** A file keeps the kind that it is first given, so that all tasks of a script agree on it. */
export function classifyFile(path: string): FileKind {
  return kindsByPath.getOrInsertComputed(path, () => {
    if (isEntryScript(path) || entryModules.has(path)) return "entry";
    return isLocalFile(path) ? "project" : getPackageRoot(path) ? "package" : "entry";
  });
}

/** As `classifyFile`. Code that a worker cannot get by loading a file, such as a rebuilt function, counts as entry code. */
export function classifyScript(script: Script): FileKind {
  const kind = classifyFile(script.path);
  return kind === "project" && (!script.isModuleOfFile || script.isSentByValue) ? "entry" : kind;
}

/**
 * Registers the files that are starting a cluster or a client, which a worker must never evaluate: those whose top
 * level is on the stack, and the outermost one. Under a test runner or a launcher they are the user's real script.
 */
export function registerEntryModules(): void {
  const frames = captureFrames().flatMap((frame) => {
    const file = frame.getFileName() ?? "";
    const path = file.startsWith("file:") ? fileURLToPath(file) : file;
    const isTopLevel = frame.getEnclosingLineNumber()! <= 1 && frame.getEnclosingColumnNumber() === 1;
    return path !== import.meta.filename && isLocalFile(path) ? [{ path, isTopLevel }] : [];
  });
  for (const frame of frames) if (frame.isTopLevel || frame === frames.at(-1)) entryModules.add(frame.path);
}

/** Unlike `util.getCallSites`, this includes the callers that await. */
function captureFrames(): NodeJS.CallSite[] {
  const saved = { prepareStackTrace: Reflect.get(Error, "prepareStackTrace"), stackTraceLimit: Error.stackTraceLimit };
  Object.assign(Error, { prepareStackTrace: (_: Error, frames: unknown) => frames, stackTraceLimit: MAX_STACK_FRAMES });
  const frames = new Error().stack as unknown as NodeJS.CallSite[];
  Object.assign(Error, saved);
  return frames;
}
