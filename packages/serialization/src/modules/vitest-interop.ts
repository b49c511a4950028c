const interopNamespaces = new WeakMap<object, object>();

/**
 * A package's namespace as Vitest presents it: the properties of the default export are also named exports, and a
 * CommonJS module that was compiled from an ES module has its original default export.
 */
export function applyVitestInterop(path: string, namespace: object): object {
  if (path.endsWith(".mjs") || !("default" in namespace)) return namespace;
  return interopNamespaces.getOrInsertComputed(namespace, () => {
    const outerDefault = Object(namespace.default) as Record<string, unknown>;
    const exports = (outerDefault.__esModule ? outerDefault : namespace) as Record<string, unknown>;
    const defaultExport = "default" in exports ? exports.default : exports;
    const members = Object(defaultExport) as Record<string, unknown>;
    const interop = Object.create(null) as object;
    for (const name of new Set([...Object.keys(exports), ...Object.keys(members)]))
      if (name !== "default")
        Object.defineProperty(interop, name, { get: () => exports[name] ?? members[name], enumerable: true });
    return Object.defineProperty(interop, "default", { value: defaultExport, enumerable: true });
  });
}
