import type { SerializedValue } from "@tsworker/protocol";
import {
  HOST_NAME_VARIABLE,
  type Closure,
  type EncodedItem,
  type ModuleRef,
  type NodeRecord,
  type SegmentRecord,
} from "@tsworker/serialization";
import type { Tree } from "../tree.ts";

/** Variables that differ between hosts and logins. */
const HOST_VARIABLE = new RegExp(`^(TMPDIR|TMP|TEMP|HOME|USERPROFILE|${HOST_NAME_VARIABLE})$`);

interface CodeDigests {
  ofValue(value: SerializedValue): string;
  ofModule(module: ModuleRef): string;
  ofFunction(code: Closure["code"]): string;
}

/** A segment of module state without the ids and paths that differ from run to run. */
export function describeSegment({ module, name, value, nodes }: SegmentRecord, digests: CodeDigests): Tree {
  const indexes = new Map<number | string, number>(nodes.map(([id], index) => [id, index]));
  const describeItem = (item: EncodedItem): Tree => {
    if (!Array.isArray(item)) return item;
    if (item.length === 1) return [indexes.get(item[0])];
    if (item[0] === "symbol") return [item[0], indexes.getOrInsert(item[1], indexes.size), item[2]];
    // A new host reruns nothing, but a new value of an environment variable does.
    if (item[0] === "own")
      return [item[0], item[1]?.some(([variable]) => !HOST_VARIABLE.test(variable)) ? describeItem(item[2]) : null];
    if (item[0] === "descriptor") return [item[0], item[1]];
    return [item[0], item[0] === "serialized" && digests.ofValue(item[1])];
  };
  const describeNode = ([, type, facets, details = {}]: NodeRecord): Tree => [
    type,
    facets.map(([facet, items]) => [facet, items.map(describeItem)]),
    details.links?.map(([linkName, target]) => [linkName, describeItem(target)]),
    details.closure ? digests.ofFunction(details.closure.code) : details.tag,
    details.closure?.variables.map(
      (variable) => variable.kind === "import" && [digests.ofModule(variable.from.module), variable.from.path],
    ),
    details.signature,
    details.atom !== undefined && digests.ofValue(details.atom),
  ];
  return [digests.ofModule(module), name, describeItem(value), nodes.map(describeNode)];
}
