/** Thrown by code that has no `GraphWriter`. The writer adds the path of the value to the message. */
export class SerializationError extends Error {}

/** The remedy for a value that cannot be copied, but that each thread can create for itself. */
export const RECREATE_REMEDY =
  "Send plain data instead, or create it in the thread that uses it, with threadLocal(() => ...) if tasks share it";

export function formatCodecRemedy(className: string): string {
  return `${RECREATE_REMEDY}. To copy it, call registerCodec(${className}, { encode, decode })`;
}
