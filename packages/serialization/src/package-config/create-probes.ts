import type { ModuleRef } from "../closures/descriptors.ts";
import { readPackageInfo } from "../modules/installed-packages.ts";
import { findWrites, type StateLocation, type StateWrite } from "./find-writes.ts";
import { isObject, type AccessStep, type Probe, type StepReader } from "./probes.ts";
import type { PackageStatement } from "./project-scan.ts";

/** The probes that show whether a statement has run. `moduleRef` is how a worker loads the statement's module. */
export function createProbes(found: PackageStatement, moduleRef: ModuleRef, reader: StepReader): Probe[] {
  const { file, statement, module } = found;
  const { text, isConditional, finalOffset } = statement;
  return listWrites(found, reader).map((write) => {
    const steps = module.isTranspiled ? restoreImportNames(write.steps) : write.steps;
    return {
      id: JSON.stringify([module.name, steps, write.mode]),
      module: moduleRef,
      steps,
      mode: write.mode,
      isTranspiled: module.isTranspiled,
      statements: [
        {
          packageName: readPackageInfo(module.root).name,
          text,
          file,
          isConditional,
          isInFunction: finalOffset === undefined,
        },
      ],
    };
  });
}

function listWrites({ statement, module, path }: PackageStatement, reader: StepReader): StateWrite[] {
  const locate = (steps: AccessStep[]): StateLocation => ({ steps, value: reader.readSteps(module.exports, steps) });
  const target = locate(path);
  if (statement.kind === "import") return [];
  if (statement.kind === "extend") return isObject(target.value) ? [{ ...target, mode: "members" }] : [];
  const receivers = path.length > 0 ? [locate(path.slice(0, -1))] : [];
  const writes: StateWrite[] =
    statement.kind === "write"
      ? [{ ...target, mode: "value" }]
      : findWrites({ callee: target, receivers, args: [], isConfiguring: statement.isConfiguring, depth: 0 }, reader);
  // `set({ precision })` leaves the other properties alone, and those may include counters.
  return writes.flatMap((write) => {
    const { keys } = statement;
    const hasKeys = write.mode === "value" && keys?.every((key) => Object.hasOwn(Object(write.value) as object, key));
    return hasKeys ? keys!.map((key) => ({ ...locate([...write.steps, key]), mode: write.mode })) : write;
  });
}

/** A compiler turns the import `settings` into `import_state.settings`, and a default import into `import_state.default`. */
function restoreImportNames(steps: AccessStep[]): AccessStep[] {
  const getModuleName = (step: AccessStep | undefined): string | undefined =>
    typeof step === "object" ? /^import_(\w+?)\d*$/.exec(step.variable)?.[1] : undefined;
  return steps.flatMap((step, index) => {
    if (getModuleName(step) !== undefined && index + 1 < steps.length) return [];
    const moduleName = getModuleName(steps[index - 1]);
    if (moduleName === undefined || typeof step !== "string") return [step];
    return [{ variable: step === "default" ? moduleName : step }];
  });
}
