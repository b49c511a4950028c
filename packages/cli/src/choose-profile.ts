import { existsSync } from "node:fs";
import { CONFIG_FILE, readProfileOfConfig, type Profile, type SystemName } from "@tsworker/jobqueue";

export interface ProfileFlags {
  profile?: string;
  system?: SystemName;
}

/** What the flags, the environment or this folder's config ask for. Undefined if none of them does. */
export function chosenProfile({ profile, system }: ProfileFlags): Profile | undefined {
  if (system) return plainProfile(system);
  const isAskedFor = profile !== undefined || process.env.TSWORKER_PROFILE || existsSync(CONFIG_FILE);
  return isAskedFor ? readProfileOfConfig(profile) : undefined;
}

export function plainProfile(system: SystemName): Profile {
  return { name: undefined, system, options: {}, blame: (build) => build() };
}
