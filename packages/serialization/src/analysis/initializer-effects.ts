import { SerializationError } from "../values/serialization-error.ts";
import { parseClassWithPrivateNames } from "./class-syntax.ts";
import { evaluateToReference, runInClassScope, type EvaluateInFrame } from "./constructor-debugger.ts";
import { EffectFinder } from "./side-effects.ts";

/** A variable, or a property path from one, which can be read and assigned again. */
const RESTORABLE_TARGET = /^(?!this\b)[\w$]+(?:\.#?[\w$]+)*$/;

/** Reads the current values of some variables, and returns a function that assigns them back. */
export type SaveState = () => () => void;

/** An expression may loop without end on an argument that it was not written for. */
const EVALUATION_TIMEOUT_MS = 1000;

/**
 * No API skips the field initializers of a class, or the code before its `super()` call. Returns how to undo their
 * assignments, as in `#id = nextId++`, and throws if they have another side effect.
 */
export function checkInitialization(userClass: object): SaveState | undefined {
  const [finder, syntax] = [new EffectFinder(userClass), parseClassWithPrivateNames(userClass)!];
  const effects = [
    ...finder.findInInitializers(syntax),
    ...(syntax.superClass ? finder.findInConstructor(syntax, { isInert: true, untilSuperCall: true }) : []),
  ];
  if (effects.length === 0) return undefined;
  const targets = effects.flatMap(({ target = "" }) => (RESTORABLE_TARGET.test(target) ? [target] : []));
  let saveState: SaveState | undefined;
  runInClassScope(userClass, (evaluateInFrame) => {
    const effect = effects.find(
      ({ source, target = "" }) => !targets.includes(target) && hasSideEffect(source, evaluateInFrame),
    );
    if (effect)
      throw new SerializationError(
        `its private fields cannot be created without running \`${effect.source}\`, which may have a side effect. Move that into the constructor, after any super() call`,
      );
    const list = `[${targets.join()}]`;
    saveState = evaluateToReference(
      evaluateInFrame,
      `() => { const __tsw_saved = ${list}; return () => { ${list} = __tsw_saved; }; }`,
    ) as SaveState;
  });
  return saveState;
}

/** V8 aborts the evaluation before its first side effect. */
function hasSideEffect(source: string, evaluateInFrame: EvaluateInFrame): boolean {
  try {
    const { result } = evaluateInFrame(source, { throwOnSideEffect: true, timeout: EVALUATION_TIMEOUT_MS });
    return result.description?.includes("Possible side-effect in debug-evaluate") === true;
  } catch {
    // The inspector reports a timeout as an error of the command.
    return true;
  }
}
