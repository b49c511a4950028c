import type { Amounts } from "./messages.ts";
import { countOf, formatSize } from "./units.ts";

export const ONE_CORE: Amounts = { cores: 1, memoryBytes: 0, gpus: 0, resources: [] };

/** What is left of a worker's offer once its tasks' reservations are taken out. It may be overdrawn. */
export class Ledger {
  cores = 0;
  memoryBytes = 0;
  gpus = 0;
  readonly resources = new Map<string, number>();

  constructor(offer: Amounts) {
    this.give(offer);
  }

  covers(need: Amounts): boolean {
    if (need.cores > this.cores) return false;
    if (need.memoryBytes > 0 && need.memoryBytes > this.memoryBytes) return false;
    if (need.gpus > 0 && need.gpus > this.gpus) return false;
    for (const [name, amount] of need.resources) if (amount > (this.resources.get(name) ?? 0)) return false;
    return true;
  }

  take(amounts: Amounts): void {
    this.add(amounts, -1);
  }

  give(amounts: Amounts): void {
    this.add(amounts, 1);
  }

  private add(amounts: Amounts, sign: number): void {
    this.cores += sign * amounts.cores;
    this.memoryBytes += sign * amounts.memoryBytes;
    this.gpus += sign * amounts.gpus;
    for (const [name, amount] of amounts.resources) {
      this.resources.set(name, (this.resources.get(name) ?? 0) + sign * amount);
    }
  }
}

/** Equal for equal amounts. */
export function keyOfAmounts({ cores, memoryBytes, gpus, resources }: Amounts): string {
  return `${cores} ${memoryBytes} ${gpus} ${resources.length > 0 ? JSON.stringify(resources) : ""}`;
}

export function describeAmounts({ cores, memoryBytes, gpus, resources }: Amounts): string {
  const parts = [countOf(cores, "core")];
  if (memoryBytes > 0) parts.push(`${formatSize(memoryBytes)} of memory`);
  if (gpus > 0) parts.push(countOf(gpus, "GPU"));
  return [...parts, ...resources.map(([name, amount]) => `${amount} of "${name}"`)].join(", ");
}
