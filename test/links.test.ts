import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectTcp } from "node:net";
import { join } from "node:path";
import { dial, secureServer, startListening, whenProven } from "@tsworker/protocol";
import t from "tap";
import { connect, currentTask } from "tsworker";
import { WebSocket } from "ws";
import { connectSecurely } from "../packages/protocol/src/transport/secure.ts";
import { PROTOCOL_VERSION } from "../packages/protocol/src/messages.ts";
import { loneScheduler } from "./support/by-hand.ts";
import { isAlive, linesOf } from "./support/processes.ts";
import { relayTo } from "./support/relay.ts";
import { failureOf, range, tempFolder, until } from "./support/setup.ts";
import { blockUntil, note, sleep, spin } from "./support/tasks.ts";

const infoIn = (file) => JSON.parse(readFileSync(file, "utf8"));

/** A job and a client that reach their scheduler through a relay. */
async function behindRelay(t, heartbeatTimeout) {
  const lone = await loneScheduler(t, ["--heartbeat-timeout", heartbeatTimeout]);
  const relay = await relayTo(t, lone.connectionFile);
  const remote = await connect(relay.connectionFile);
  t.teardown(() => remote.close());
  return { ...lone, relay, remote, job: await lone.startJob(relay.connectionFile, ["--death-timeout", "1s"]) };
}

await t.test(
  "a worker and a client whose links are reset again and again repeat no task and lose no result",
  async (t) => {
    const { relay, remote, job } = await behindRelay(t, "60s");
    const log = join(tempFolder(t), "log");
    const large = new Uint8Array(300_000).fill(1);
    const work = (given, x) => note(log, x) ?? sleep(2).then(() => (x % 20 === 0 ? given : [x, currentTask().attempt]));
    const futures = range(600).map((x) => remote.submit(work, x % 20 === 0 ? large : 0, x));
    for (const started of [1, 100, 200, 300, 400]) {
      await until("more have run", () => linesOf(log).length >= started);
      relay.set("reset");
      await sleep(30);
      relay.set("up");
    }
    assert.deepEqual(
      await remote.gather(futures),
      range(600).map((x) => (x % 20 === 0 ? large : [x, 1])),
    );
    assert.equal(linesOf(log).length, 600);
    assert.ok(isAlive(job.pid));
  },
);

await t.test("links that fall silent are made anew, with what was sent meanwhile", async (t) => {
  const { relay, remote, scheduler } = await behindRelay(t, "6s");
  const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
  const running = remote.submit(() => note(log) ?? blockUntil(gate) ?? note(log) ?? currentTask().attempt);
  await until("it runs", () => linesOf(log).length === 1);
  relay.set("silent");
  note(gate);
  const later = remote.submit((attempt) => attempt + 1, running);
  await until("it has finished", () => linesOf(log).length === 2);
  await sleep(100);
  relay.set("up");
  assert.deepEqual(await remote.gather([running, later]), [1, 2]);
  assert.match(scheduler.output.stderr, /Worker \S+ is back/);
});

await t.test("a worker that stays cut off is dropped, and its late result is ignored", async (t) => {
  const { client, relay, remote, job, startJob } = await behindRelay(t, "2s");
  const [gate, log] = ["gate", "log"].map((name) => join(tempFolder(t), name));
  const future = client.submit(() => note(log) ?? blockUntil(gate) ?? currentTask().attempt);
  const lost = remote.submit(() => 1);
  await until("it runs", () => linesOf(log).length === 1);
  relay.set("reset");
  note(gate);
  assert.equal((await failureOf(lost)).code, "CONNECTION_LOST");
  await until("it is dropped", async () => (await client.status()).workers.length === 0);
  relay.set("up");
  await startJob();
  assert.equal(await future, 2);
  await until("the old worker is gone", () => !isAlive(job.pid));
});

await t.test("a job that is killed on another host is not mistaken for one that is cut off", async (t) => {
  const { client, job } = await behindRelay(t, "10m");
  job.kill();
  await until("it is dropped", async () => (await client.status()).workers.length === 0);
});

await t.test("when the scheduler dies, futures on other hosts reject and the jobs there end", async (t) => {
  const { scheduler, relay, remote, job } = await behindRelay(t, "10m");
  const unfetched = remote.submit(() => new Uint8Array(1e6));
  await until("it settles", () => unfetched.status === "fulfilled");
  const pending = remote.submit(spin);
  scheduler.child.kill("SIGKILL");
  relay.close();
  for (const future of [pending, unfetched]) assert.equal((await failureOf(future)).code, "CONNECTION_LOST");
  assert.equal((await job.ended).code, 1);
  assert.ok(!isAlive(job.pid));
});

await t.test(
  "a peer that has the secret but never says who it is, or speaks another version, is turned away",
  async (t) => {
    const { connectionFile, scheduler } = await loneScheduler(t, ["--heartbeat-timeout", "500ms"]);
    const info = infoIn(connectionFile);
    const open = (version) =>
      new WebSocket("wss://scheduler/", {
        createConnection: whenProven(connectSecurely({ path: info.socket }, info.secret)),
        headers: { "tsworker-protocol": version },
      });
    await once(open(String(PROTOCOL_VERSION)), "close");
    await scheduler.printed(/did not say who it is within 500 ms/, "stderr");
    await once(open("99"), "error");
    await scheduler.printed(new RegExp(`protocol version ${PROTOCOL_VERSION} and its peer version 99`), "stderr");
    await (await dial(info, { type: "client" })).end();
  },
);

await t.test(
  "past the limit on unproven connections the oldest go, and one with the secret still gets in",
  async (t) => {
    const [secret, refusals] = ["ab".repeat(32), []];
    const gate = { secret, accept: (socket) => socket.end("welcome"), refused: (reason) => refusals.push(reason) };
    const server = secureServer(gate, 4);
    await startListening(server, { host: "127.0.0.1", port: 0 });
    const route = { host: "127.0.0.1", port: server.address().port };
    const strangers = [];
    t.teardown(() => server.close() && strangers.forEach((socket) => socket.destroy()));
    for (let count = 0; count < 6; count++) {
      strangers.push(connectTcp(route).resume());
      await once(server, "connection");
    }
    assert.equal(String(await once(connectSecurely(route, secret), "data")), "welcome");
    await until("the oldest are closed", () => strangers.slice(0, 3).every(({ closed }) => closed));
    assert.ok(strangers.slice(3).every(({ closed }) => !closed));
    assert.match(refusals[0], /LIMIT_EXCEEDED, as more than 4 connections/);
  },
);
