import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer as createHttpsServer } from "node:https";
import { connect as connectTcp, createServer } from "node:net";
import { dirname, join } from "node:path";
import { connect as connectTls } from "node:tls";
import { dial } from "@tsworker/protocol";
import t from "tap";
import { connect } from "tsworker";
import { WebSocketServer } from "ws";
import { localCluster } from "./support/local.ts";
import { descendantsOf, tsworker } from "./support/processes.ts";
import { failureOf, tempFolder } from "./support/setup.ts";

const runDirectory = tempFolder(t);
const { cluster, client } = await localCluster(t, { cores: 1, runDirectory });
const info = JSON.parse(readFileSync(cluster.connectionFile, "utf8"));
const pid = await client.submit(() => process.pid);
const OVER_TCP = { host: "another-host" };

function fileWith(t, changes) {
  const file = join(tempFolder(t), "connection.json");
  writeFileSync(file, JSON.stringify({ ...info, ...changes }));
  return file;
}

async function listening(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close());
  return server.address().port;
}

await t.test("the secret is in a private file, and in no command line, environment, script or log", async () => {
  assert.deepEqual(info.addresses, ["127.0.0.1"]);
  assert.deepEqual(
    [statSync(cluster.connectionFile).mode & 0o777, statSync(dirname(info.socket)).mode & 0o777],
    [0o600, 0o700],
  );
  const files = [
    ...descendantsOf(process.pid).flatMap((child) => [`/proc/${child}/cmdline`, `/proc/${child}/environ`]),
    ...readdirSync(runDirectory).map((name) => join(runDirectory, name)),
  ];
  assert.deepEqual(
    files.filter((file) => readFileSync(file, "latin1").includes(info.secret)),
    [cluster.connectionFile],
  );
});

for (const [route, changes] of [
  ["the local socket", {}],
  ["TCP", OVER_TCP],
]) {
  await t.test(`a client or worker with a wrong secret is refused over ${route}`, async (t) => {
    const file = fileWith(t, { ...changes, secret: randomBytes(32).toString("hex") });
    assert.match((await failureOf(connect(file))).message, /does not share the secret/);
    const { code, stderr } = await tsworker(t, [file]).ended;
    assert.equal(code, 1);
    assert.match(stderr, /does not share the secret/);
    assert.equal((await client.status()).workers.length, 1);
  });
}

await t.test("a connection file without a secret is refused, without quoting it", async (t) => {
  for (const secret of [undefined, "", "abc123"]) {
    const file = fileWith(t, { secret });
    assert.match((await failureOf(connect(file))).message, /its "secret" is missing or malformed\.$/);
    assert.equal((await tsworker(t, [file]).ended).code, 1);
  }
  const keyless = connectTls({ host: "127.0.0.1", port: info.port, rejectUnauthorized: false });
  assert.match((await failureOf(once(keyless, "secureConnect"))).code, /SSL|EPROTO/);
});

await t.test("a connection file that an editor saved with a byte-order mark and CRLF still works", async (t) => {
  const file = fileWith(t, {});
  writeFileSync(file, `\ufeff${JSON.stringify(info, null, 2).replaceAll("\n", "\r\n")}`);
  await (await connect(file)).close();
});

await t.test("a worker refuses a scheduler that lacks the secret, even one with a trusted certificate", async (t) => {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(tempFolder(t), name));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=scheduler -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const impostors = [{ key: readFileSync(key), cert: readFileSync(cert) }, { pskCallback: () => randomBytes(32) }];
  for (const options of impostors) {
    const server = createHttpsServer(options);
    new WebSocketServer({ server }).on("connection", () => t.fail("The worker connected."));
    const file = fileWith(t, { ...OVER_TCP, port: await listening(t, server) });
    const { code, stderr } = await tsworker(t, [file], {
      env: { NODE_EXTRA_CA_CERTS: cert, NODE_TLS_REJECT_UNAUTHORIZED: "0" },
    }).ended;
    assert.equal(code, 1);
    assert.match(stderr, /does not share the secret/);
  }
});

await t.test("a worker refuses a local socket that lacks the secret, and tells it nothing", async (t) => {
  const answers = [
    () => randomBytes(32),
    (greeting) => greeting.subarray(-32),
    () => Buffer.from("HTTP/1.1 101 OK\r\n\r\n"),
  ];
  for (const answer of answers) {
    const [socket, heard] = [join(tempFolder(t), "socket"), []];
    const server = createServer((peer) => peer.on("data", (bytes) => heard.push(bytes) && peer.write(answer(bytes))));
    await once(server.listen(socket), "listening");
    t.teardown(() => server.close());
    const { code, stderr } = await tsworker(t, [fileWith(t, { socket })]).ended;
    assert.equal(code, 1);
    assert.match(stderr, /does not share the secret/);
    assert.deepEqual(
      heard.map(({ length }) => length),
      [49],
    );
  }
});

await t.test("nothing readable crosses the network", async (t) => {
  const seen = [];
  const proxy = createServer((near) => {
    const far = connectTcp(info.port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ])
      from
        .on("data", (chunk) => seen.push(chunk))
        .on("error", () => to.destroy())
        .pipe(to);
  });
  const watched = await connect(fileWith(t, { ...OVER_TCP, port: await listening(t, proxy) }));
  assert.equal(await watched.submit((text) => text, "confidential"), "confidential");
  await watched.close();
  assert.ok(seen.length > 2);
  for (const text of ["confidential", info.secret, "submit"]) assert.ok(!Buffer.concat(seen).includes(text));
});

await t.test("garbage closes only its own connection, before or after the handshake", async () => {
  for (const bytes of [randomBytes(100_000), "GET / HTTP/1.1\r\n\r\n", Buffer.from([0x16, 3, 1, 0xff, 0xff])]) {
    const socket = connectTcp(info.port, "127.0.0.1")
      .on("error", () => undefined)
      .resume()
      .end(bytes);
    await new Promise((resolve) => socket.once("close", resolve));
  }
  const ragged = { type: "submit", tasks: { ids: [1, 2], calls: [0], args: [], needs: [] } };
  for (const garble of [
    (peer) => peer.webSocket.send(Buffer.from([0xdd, 0, 0, 1])),
    (peer) => peer.socket.write(Buffer.alloc(64, 0xff)),
    (peer) => peer.send([null]),
    (peer) => peer.send([ragged]),
  ]) {
    const peer = await dial(info, { type: "client" });
    garble(peer);
    await peer.closed;
  }
  assert.equal(await client.submit(() => process.pid), pid);
});

await t.test("another version of the protocol is refused, naming both", async (t) => {
  const server = createHttpsServer({
    pskCallback: () => Buffer.from(info.secret, "hex"),
    ciphers: "TLS_AES_128_GCM_SHA256",
  });
  server.on("upgrade", (_, socket) => socket.end("HTTP/1.1 426 Upgrade Required\r\ntsworker-protocol: 99\r\n\r\n"));
  const error = await failureOf(connect(fileWith(t, { ...OVER_TCP, port: await listening(t, server) })));
  assert.match(error.message, /scheduler speaks protocol version 99 and its peer version \d/);
});
