import assert from "node:assert/strict";
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { connect, type Client } from "tsworker";
import { median, range } from "../table.ts";

export const TSWORKER = [process.execPath, "dist/command.cjs"];

/** A scheduler alone, with whatever workers a benchmark starts for it. They reach it by TCP, as from other hosts. */
export class Rig implements AsyncDisposable {
  readonly folder = mkdtempSync(join(tmpdir(), "tsworker-bench-"));
  readonly remoteFile = join(this.folder, "remote.json");
  client!: Client;
  private readonly children: ChildProcess[] = [];

  static async start(host = "127.0.0.1", advertised = host): Promise<Rig> {
    const rig = new Rig();
    const file = join(rig.folder, "connection.json");
    rig.spawn([...TSWORKER, "scheduler", "--connection-file", file, "--host", host, "--advertise", advertised]);
    while (!existsSync(file)) await delay(20);
    const info = JSON.parse(readFileSync(file, "utf8")) as object;
    writeFileSync(rig.remoteFile, JSON.stringify({ ...info, host: "elsewhere" }), { mode: 0o600 });
    rig.client = await connect(file);
    return rig;
  }

  get schedulerCpuSeconds(): number {
    return Number(readFileSync(`/proc/${this.children[0]!.pid}/schedstat`, "utf8").split(" ")[0]) / 1e9;
  }

  spawn([program, ...args]: string[]): void {
    this.children.push(spawn(program!, args, { stdio: ["pipe", "ignore", "ignore"] }));
  }

  async addStandIns(count: number, threads: number, taskMs: number): Promise<void> {
    const settings = [this.remoteFile, ...[count, threads, taskMs].map(String)];
    this.spawn([process.execPath, "bench/loads/stand-ins.ts", ...settings]);
    await this.waitForWorkers(count);
  }

  /** Two real workers of one thread each. */
  async addJob(prefix: string[] = []): Promise<void> {
    this.spawn([...prefix, ...TSWORKER, this.remoteFile, "--cores", "2", "--processes", "2"]);
    await this.waitForWorkers(2);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.client.close();
    for (const child of this.children.toReversed()) if (child.kill()) await once(child, "exit");
    rmSync(this.folder, { recursive: true });
  }

  private async waitForWorkers(count: number): Promise<void> {
    while ((await this.client.status()).workers.length < count) await delay(200);
  }
}

/** Seconds to submit that many trivial tasks, and until their results are in. */
export async function timeMap(client: Client, count: number): Promise<{ submit: number; all: number }> {
  const [items, startMs] = [range(count), performance.now()];
  const futures = client.map((x) => x + 1, items);
  const submit = (performance.now() - startMs) / 1000;
  const results = await client.gather(futures);
  const all = (performance.now() - startMs) / 1000;
  assert.ok(results.every((result, index) => result === index + 1));
  return { submit, all };
}

/** The medians of five, after one to warm up. */
export async function timeMaps(client: Client, count: number): ReturnType<typeof timeMap> {
  const runs = [];
  while (runs.length < 6) runs.push(await timeMap(client, count));
  return {
    submit: median(runs.slice(1).map(({ submit }) => submit)),
    all: median(runs.slice(1).map(({ all }) => all)),
  };
}
