import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { tempFolder } from "./setup.ts";

/** A stretch of network in front of a scheduler, that a test can break. Peers that use `connectionFile` go through it. */
export async function relayTo(t, schedulersFile) {
  const info = JSON.parse(readFileSync(schedulersFile, "utf8"));
  const sockets = new Set();
  let state = "up";
  const server = createServer((near) => {
    near.on("error", () => undefined);
    if (state === "reset") return near.resetAndDestroy();
    const far = connect(info.port, "127.0.0.1");
    let isBroken = false;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      from
        .on("data", (chunk) => {
          // Once bytes have vanished, the rest would only be garbage.
          if ((isBroken ||= state === "silent")) return;
          relay.bytes += chunk.length;
          to.write(chunk);
        })
        .on("error", () => undefined)
        .on("close", () => sockets.delete(from) && !isBroken && to.end());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const relay = {
    connectionFile: join(tempFolder(t), "connection.json"),
    bytes: 0,
    /** "reset" ends every socket and turns new ones away, and "silent" swallows all bytes, until it is "up" again. */
    set(next) {
      state = next;
      if (next === "reset") for (const socket of sockets) socket.destroy();
    },
    /** From now on, nothing listens there. */
    close() {
      relay.set("reset");
      server.close();
    },
  };
  t.teardown(relay.close);
  writeFileSync(relay.connectionFile, JSON.stringify({ ...info, host: "another-host", port: server.address().port }));
  return relay;
}
