// A login node and a compute node, each a network namespace.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { connect } from "tsworker";
import { COMMAND, start } from "../support/processes.ts";
import { tempFolder, until } from "../support/setup.ts";

const [LOGIN, NODE] = ["login", "node"].map((name) => `tsw-${name}-${process.pid}`);
const ip = (line) => execFileSync("ip", line.split(" "), { encoding: "utf8" });

for (const host of [LOGIN, NODE]) {
  ip(`netns add ${host}`);
  t.teardown(() => ip(`netns delete ${host}`));
  ip(`-n ${host} link set lo up`);
}
// The first network swallows what the node sends, as a firewall does. Only the second, with IPv6 alone, connects them.
for (const link of ["eth0", "eth1"]) {
  ip(`-n ${LOGIN} link add ${link} type veth peer name ${link} netns ${NODE}`);
  for (const host of [LOGIN, NODE]) ip(`-n ${host} link set ${link} up`);
}
ip(`-n ${LOGIN} address add 10.1.0.1/24 dev eth0`);
ip(`-n ${NODE} address add 10.1.0.2/24 dev eth0`);
ip(`-n ${NODE} neighbour add 10.1.0.1 lladdr 02:00:00:00:00:99 dev eth0`);
ip(`-n ${LOGIN} address add fd00:2::1/64 dev eth1 nodad`);
ip(`-n ${NODE} address add fd00:2::2/64 dev eth1 nodad`);

/** Under another host name, since a worker on the scheduler's own host needs no network. */
const onNode = (t, ...args) =>
  start(t, "ip", [
    "netns",
    "exec",
    NODE,
    "unshare",
    "--uts",
    "sh",
    "-c",
    'hostname node1 && exec "$@"',
    "sh",
    process.execPath,
    COMMAND,
    ...args,
  ]);

async function scheduler(t, ...flags) {
  const file = join(tempFolder(t), "connection.json");
  const args = ["netns", "exec", LOGIN, process.execPath, COMMAND, "scheduler", "--connection-file", file, ...flags];
  const { child, ended } = start(t, "ip", args, { env: { TSWORKER_HOST: "" } });
  await until("it is listening", () => existsSync(file));
  const client = await connect(file);
  t.teardown(() => client.close().then(() => child.kill() && ended));
  return { file, client, ...JSON.parse(readFileSync(file, "utf8")) };
}

t.test("a worker gets past an address that never answers, to one of IPv6, and needs no port of its own", async (t) => {
  const { file, client, addresses } = await scheduler(t);
  assert.deepEqual(addresses, ["10.1.0.1", "fd00:2::1"]);
  onNode(t, file, "--cores", "2", "--processes", "2", "--no-peer-transfers");
  const large = client.map((fill) => new Uint8Array(2 ** 22).fill(fill), [1, 2, 3, 4]);
  assert.equal(await client.submit((all) => all.reduce((sum, bytes) => sum + bytes[7], 0), large), 10);
  assert.equal((await client.status()).workers[0].host, "node1");
  assert.equal(ip(`netns exec ${NODE} ss --no-header --listening --tcp`), "");
});

t.test("a worker that reaches no address lists each, with why and what to set", async (t) => {
  const { file } = await scheduler(
    t,
    "--port",
    "7000",
    "--host",
    "10.1.0.1",
    "--advertise",
    "10.1.0.1",
    "fd00:2::1",
    "10.9.0.1",
  );
  const { code, stderr } = await onNode(t, file, "--death-timeout", "2s").ended;
  assert.equal(code, 1);
  for (const text of [
    "10.1.0.1:7000: no answer in time",
    "[fd00:2::1]:7000: ECONNREFUSED",
    "10.9.0.1:7000: ENETUNREACH",
    "`advertise`",
  ])
    assert.ok(stderr.split("\n").at(-2).includes(text), stderr);
});

t.test("a scheduler behind a gateway takes a free port of its range, and is found where it advertises", async (t) => {
  const gateway = `
    const net = require("net");
    net.createServer().listen(7000, "127.0.0.1");
    net.createServer((near) => near.pipe(net.connect(7001, "127.0.0.1").on("error", () => {})).pipe(near.on("error", () => {})))
      .listen(8000, "fd00:2::1", () => console.log("up"));`;
  await start(t, "ip", ["netns", "exec", LOGIN, process.execPath, "-e", gateway]).printed(/up/);
  const { file, client } = await scheduler(
    t,
    "--host",
    "127.0.0.1",
    "--port",
    "7000-7002",
    "--advertise",
    "[fd00:2::1]:8000",
  );
  onNode(t, file, "--cores", "1");
  assert.equal(await client.submit((x) => x + 1, 1), 2);
});
