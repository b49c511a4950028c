import { Client, type Submitter, type TaskHeader } from "@tsworker/client";
import { after } from "@tsworker/serialization";
import type { Call } from "./call.ts";

/** Runs after `loading`, which includes the setups. Returns a promise only if it has to wait. */
export function loadPackageConfigs(
  { configKeys }: TaskHeader,
  { clientContext }: Call,
  loading: Promise<unknown> | undefined,
): Promise<unknown> | undefined {
  return configKeys.reduce((wait, key) => after(wait, () => clientContext.packageConfigs.loadConfig(key)), loading);
}

export function verifyPackageConfigs({ configKeys }: TaskHeader, call: Call): void {
  for (const key of configKeys) {
    call.clientContext.packageConfigs.verifyConfig(key, {
      functionKey: call.spec.functionKey,
      getSource: () => Function.prototype.toString.call(call.parts.fn.shared().value),
    });
  }
}

/** Subtasks expect the package configuration that their parent has, and those of a seeded parent are seeded by it. */
export function createSubtaskClient(
  submitter: Submitter,
  header: TaskHeader | undefined,
  { clientContext }: Call,
): Client {
  const { configKeys = [], sequenceId } = header ?? {};
  submitter.headers.captureParentConfigs = () =>
    configKeys.map((key) => clientContext.packageConfigs.captureConfig(key));
  const client = new Client(submitter);
  return sequenceId === undefined ? client : client.with({ seed: sequenceId });
}
