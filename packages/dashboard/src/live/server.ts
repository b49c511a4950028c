import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { hostname } from "node:os";
import { invalidOption, messageOf, type Logger } from "@tsworker/protocol";
import type { Scheduler } from "@tsworker/scheduler";
import { renderPage } from "../page.ts";
import { History } from "./history.ts";
import { metrics } from "./metrics.ts";
import { snapshot } from "./snapshot.ts";

const LOOPBACK = "127.0.0.1";

/** Anyone on a login node can connect, and must not use up the scheduler's file descriptors. */
const MOST_CONNECTIONS = 64;
const SILENCE_MS = 10_000;

const DEFAULT_WINDOW_MS = 60_000;

const HEADERS = {
  "cache-control": "no-store",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
};

type Reply = [status: number, type: string, body: string];

/** Serves a scheduler's dashboard until the process ends, and resolves with its address. It can only read. */
export async function serveDashboard(scheduler: Scheduler, port: number | undefined, log: Logger): Promise<string> {
  const { inspector } = scheduler;
  const token = randomBytes(16).toString("hex");
  const history = new History(inspector.recorder);

  const reply = async ({ method, url = "", headers }: IncomingMessage): Promise<Reply> => {
    const [path, search] = url.split("?", 2);
    const query = new URLSearchParams(search);
    if (!isToken(query.get("token") ?? headers.authorization?.replace(/^Bearer /i, ""), token))
      return [401, "text/plain", "The token is missing or wrong. Open the whole of cluster.dashboardUrl.\n"];
    if (method !== "GET" && method !== "HEAD") return [405, "text/plain", "The dashboard can only be read.\n"];
    if (path === "/") return [200, "text/html", await renderPage("live")];
    if (path === "/metrics") return [200, "text/plain; version=0.0.4", metrics(inspector)];
    if (path !== "/view") return [404, "text/plain", "There are only / and /metrics.\n"];
    const windowMs = Number(query.get("windowMs") ?? DEFAULT_WINDOW_MS);
    if (!(windowMs >= 1000)) return [400, "text/plain", "windowMs must be a number, and at least 1000.\n"];
    const wanted = { windowMs, task: query.get("task") ?? "", worker: query.get("worker") ?? "" };
    return [200, "application/json", JSON.stringify(snapshot(inspector, history, wanted))];
  };

  const server = createServer((request, response) => {
    void reply(request)
      .catch((err: unknown): Reply => {
        log.error({ err }, "The dashboard failed to answer.");
        return [500, "text/plain", `${messageOf(err)}\n`];
      })
      .then(([status, type, body]) =>
        response.writeHead(status, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body),
      );
  });
  server.maxConnections = MOST_CONNECTIONS;
  server.setTimeout(SILENCE_MS).on("connection", (socket) => socket.unref());
  await once(server.listen(port ?? 0, LOOPBACK).unref(), "listening").catch((error: unknown) => {
    throw invalidOption("dashboardPort", port, messageOf(error));
  });
  server.on("error", (err) => log.error({ err }, "The dashboard failed to take a connection."));
  const url = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/?token=${token}`;
  scheduler.services.set("dashboard", () => ({ url, host: hostname() }));
  return url;
}

function isToken(given: string | undefined, token: string): boolean {
  const bytes = Buffer.from(given ?? "");
  return bytes.length === token.length && timingSafeEqual(bytes, Buffer.from(token));
}
