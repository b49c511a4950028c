/**
 * Converts the result of `thenable` to an outcome: `{ value }` as JSON text, `{ error }` for an error of the task, or
 * `{ code, error }` for an error that `isCoded` accepts.
 */
export async function getOutcome(thenable, describe = (value) => value, isCoded = () => false) {
  try {
    return { value: JSON.stringify(describe(await thenable)) ?? "undefined" };
  } catch (error) {
    return { ...(isCoded(error) && { code: error.code }), error: `${error?.name}: ${error?.message}` };
  }
}
