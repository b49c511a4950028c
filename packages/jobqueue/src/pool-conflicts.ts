import { TsworkerError } from "@tsworker/protocol";
import { adapterOf } from "./adapters/index.ts";
import { requestOf } from "./job-request.ts";
import type { ClusterSpec } from "./spec.ts";

/** Refuses a pool whose own options would lose to the `reserve` or `directives` that it gets from the cluster. */
export function checkInherited(main: ClusterSpec, pool: ClusterSpec): void {
  if (!main.adapter) return;
  const own = main.options.pools![pool.pool] as ClusterSpec["options"];
  const refusal = (what: string, option: string): TsworkerError =>
    new TsworkerError(
      "INVALID_OPTION",
      `The cluster's ${what} would replace what the pool "${pool.pool}" asks for. Give the pool its own ${option}.`,
    );
  for (const amount of ["cores", "memory"] as const) {
    const isChanged = pool.options[amount] !== main.options[amount];
    if (isChanged && !own.reserve && main.options.reserve?.[amount]) throw refusal(`reserve.${amount}`, "reserve");
  }
  if (own.directives) return;
  const adapter = adapterOf(main.adapter);
  const generated = (spec: ClusterSpec): string[] =>
    adapter.directives({ ...requestOf(adapter, spec), takenSettings: [] });
  const usual = generated({ ...pool, job: main.job, options: main.options });
  const changed = generated(pool).flatMap((directive) =>
    usual.includes(directive) ? [] : adapter.settingsOf(directive),
  );
  const inTheWay = requestOf(adapter, pool).directives.find((directive) =>
    adapter.settingsOf(directive).some((setting) => changed.includes(setting)),
  );
  if (inTheWay) throw refusal(`directive "${inTheWay}"`, "directives");
}
