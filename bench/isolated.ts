import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { execa } from "execa";

const PEERS_FOLDER = resolve(".cache/peers");

/** Installs the peers if they are not there yet, and gives the command that runs them. */
export async function peersCommand(): Promise<string[]> {
  if (!existsSync(PEERS_FOLDER)) {
    console.error("Installing Dask, Ray and Parsl from conda-forge with micromamba...");
    const packages = ["python=3.12", "distributed", "ray-core", "parsl", "numpy", "cryptography"];
    await execa({
      stdio: "inherit",
    })`micromamba create --yes --quiet --prefix ${PEERS_FOLDER} --override-channels --channel conda-forge ${packages}`;
  }
  return [`${PEERS_FOLDER}/bin/python`, "bench/peers/main.py"];
}

/** Runs a command in a network namespace of its own, since some peers listen on every interface whatever they are told. */
export async function lastLineOf(command: string[]): Promise<string> {
  const isolated = ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
  const env = { PATH: [process.env.PATH, `${PEERS_FOLDER}/bin`, "/usr/sbin"].join(delimiter) };
  return (await execa("unshare", [...isolated, ...command], { env, lines: true })).stdout.at(-1)!;
}
