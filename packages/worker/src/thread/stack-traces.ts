import { SourceMap, type SourceMapPayload } from "node:module";
import { taskContext } from "@tsworker/client";
import { sourceMapKey, type CodeRegistry } from "@tsworker/serialization";

const parsedMaps = new WeakMap<object, SourceMap>();

/** Makes stack traces in this thread name the user's own files and lines, and leaves out our frames. */
export function mapStackTraces(): void {
  // Room for the frames that are left out.
  Error.stackTraceLimit += 10;
  // Node's own puts the code of its errors into the first line.
  const format = Error.prepareStackTrace.bind(Error);
  Error.prepareStackTrace = (error, frames) => {
    const registry = taskContext.getStore()?.registry;
    const lines = frames.filter((frame) => !isOurs(frame)).map((frame) => `\n    at ${describeFrame(frame, registry)}`);
    return String(format(error, [])) + lines.join("");
  };
}

function isOurs(frame: NodeJS.CallSite): boolean {
  const file = frame.getFileName() ?? "";
  return (
    file === import.meta.filename ||
    file.includes("/node_modules/piscina/") ||
    /^node:.*async_(hooks|local_storage)/.test(file)
  );
}

function describeFrame(frame: NodeJS.CallSite, registry: CodeRegistry | undefined): string {
  const text = (frame as { toString(): string }).toString();
  const [file, line, column] = [frame.getFileName(), frame.getLineNumber(), frame.getColumnNumber()];
  if (!file || line === null || column === null || !registry?.has(sourceMapKey(file))) return text;
  const unit = registry.get(sourceMapKey(file), "source-map");
  const map = parsedMaps.getOrInsertComputed(unit, () => new SourceMap(JSON.parse(unit.json) as SourceMapPayload));
  const origin = map.findEntry(line - 1, column - 1);
  if (!("originalSource" in origin)) return text;
  return text.replace(
    `${file}:${line}:${column}`,
    () => `${origin.originalSource}:${origin.originalLine + 1}:${origin.originalColumn + 1}`,
  );
}
