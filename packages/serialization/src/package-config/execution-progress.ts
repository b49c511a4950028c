import { fileURLToPath } from "node:url";

/** Enough to reach a module's top level from a submit inside a few of the user's functions. */
const MAX_FRAME_COUNT = 50;

/** The source offset at which each file's top-level code stands, for the files that are on the call stack. */
export function getTopLevelOffsets(): Map<string, number> {
  const { stackTraceLimit } = Error;
  const prepareStackTrace: unknown = Reflect.get(Error, "prepareStackTrace");
  Object.assign(Error, { stackTraceLimit: MAX_FRAME_COUNT, prepareStackTrace: (_: Error, sites: unknown) => sites });
  const callSites = new Error().stack as unknown as NodeJS.CallSite[];
  Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  const offsets = new Map<string, number>();
  for (const site of callSites) {
    const file = site.getFileName();
    const isTopLevel = site.getEnclosingLineNumber() === 1 && site.getEnclosingColumnNumber() === 1;
    if (file && isTopLevel && !site.getFunctionName())
      offsets.set(file.startsWith("file:") ? fileURLToPath(file) : file, site.getPosition());
  }
  return offsets;
}
