import { invalidOption } from "@tsworker/protocol";
import { survey, type Survey, type TaskPath } from "./key/files.ts";
import type { SavedRecord } from "./store/format.ts";
import { digestOf } from "./tree.ts";

/** A task's `inputs` as they were just before it was looked up. */
export interface InputsSeen {
  /** Their part of the key, which also holds the names of the outputs. */
  digest: string;
  surveys: Survey[];
}

/** The files that tasks were said to read and write. */
export class TaskFiles {
  private readonly inputs: TaskPath[];
  private readonly outputs: TaskPath[];
  private shared: Promise<InputsSeen> | undefined;

  constructor(inputs: TaskPath[], outputs: TaskPath[]) {
    this.inputs = inputs;
    this.outputs = outputs;
  }

  /** The tasks of a `map` ask together, and get one answer. */
  seeInputs(): Promise<InputsSeen> {
    return (this.shared ??= Promise.resolve().then(async () => {
      this.shared = undefined;
      const surveys = (await surveyAll(this.inputs, "inputs")).map((found, index) => {
        if (!found) throw invalidOption("path in inputs", this.inputs[index]!.given, "there is no such file or folder");
        return found;
      });
      const inputs = surveys.map(({ digest }, index) => [this.inputs[index]!.given, digest]);
      return { digest: digestOf([inputs, this.outputs.map(({ given }) => given)]), surveys };
    }));
  }

  /** Throws if an input has been written to since. The task may then have read either version. */
  async requireUnchanged({ surveys }: InputsSeen): Promise<void> {
    const now = await surveyAll(this.inputs, "inputs");
    const changed = this.inputs.find((_, index) => now[index]?.stamp !== surveys[index]!.stamp);
    if (changed) throw new Error(`its input ${changed.given} changed while it ran`);
  }

  /** What to save about the outputs, or else the first that is missing. */
  async markOutputs(): Promise<{ marks: SavedRecord["marks"] } | { missing: string }> {
    const surveys = await surveyAll(this.outputs, "outputs");
    const missing = this.outputs[surveys.indexOf(undefined)];
    return missing ? { missing: missing.given } : { marks: surveys.map((found) => found!.mark) };
  }

  async outputsRemain({ marks }: SavedRecord): Promise<boolean> {
    const surveys = await surveyAll(this.outputs, "outputs");
    return surveys.every((found, index) => found?.includes(marks?.[index]));
  }
}

function surveyAll(paths: TaskPath[], option: "inputs" | "outputs"): Promise<(Survey | undefined)[]> {
  return Promise.all(paths.map((path) => survey(path, option)));
}
