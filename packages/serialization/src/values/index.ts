export * from "./blocks.ts";
export * from "./error-classes.ts";
export * from "./format.ts";
export * from "./graph-reader.ts";
export * from "./graph-writer.ts";
export * from "./path.ts";
export * from "./properties.ts";
export * from "./temporal.ts";
export { tracksLength } from "./views.ts";
