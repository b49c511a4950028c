// The queue that both stand-ins share: one daemon with one host, and commands that only relay their call to it.
//   node DIALECT.mjs STATE serve | COMMAND [ARGUMENT...]
import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { connect, createServer } from "node:net";
import { hostname, userInfo } from "node:os";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const STATE = process.argv[2];
export const HOST = hostname().split(".")[0];
export const USER = userInfo();
export const CORES = 32;
export const MEMORY = 64 * 2 ** 30;
const GRACE_MS = 2000;

/**
 * Plain jobs and array elements, oldest first. A dialect gives each `cores`, `memory`, `held`, `seconds`, `launch()`,
 * `expire()` and `finish()`. `state` goes from "pending" through "running" to "ended".
 */
export const jobs = new Set();
export const inState = (state) => [...jobs].filter((job) => job.state === state);
export const free = { cores: CORES, memory: MEMORY };

/** Ends the current command with a message on stderr. */
export function refuse(code, message) {
  throw Object.assign(new Error(message), { exitCode: code });
}

export const attempt = (action) => {
  try {
    return action();
  } catch {
    return undefined;
  }
};

/** Zombies don't count, since a container may have nothing that reaps them. */
function processes(job) {
  return fs.readdirSync("/proc").filter((pid) => {
    const stat = /^\d+$/.test(pid) && attempt(() => fs.readFileSync(`/proc/${pid}/stat`, "utf8"));
    const [state, , , session] = stat ? stat.slice(stat.lastIndexOf(")") + 2).split(" ") : [];
    return stat && Number(session) === job.pid && state !== "Z";
  });
}

export function signal(job, name) {
  if (job.state === "running") for (const pid of processes(job)) attempt(() => process.kill(Number(pid), name));
}

/** Drops a pending job, or sends a running one each signal in turn, a grace period apart. */
export function cancel(job, ...signals) {
  job.cancelled = true;
  if (job.state === "pending") return end(job);
  signal(job, signals.shift());
  if (signals.length > 0) setTimeout(() => cancel(job, ...signals), GRACE_MS);
}

function end(job) {
  job.state = "ended";
  job.finish();
}

async function run(job) {
  Object.assign(job, { state: "running", started: new Date() });
  free.cores -= job.cores;
  free.memory -= job.memory;
  const limit = job.seconds ? setTimeout(job.expire, Math.min(job.seconds * 1000, 2 ** 31 - 1)) : undefined;
  const { command, args = [], input, stdout, stderr, killsLeftovers, ...options } = job.launch();
  const files = [...new Set([stdout, stderr])].map((path) => fs.openSync(path, "a", 0o600));
  const child = spawn(command, args, { ...options, detached: true, stdio: ["pipe", files[0], files.at(-1)] });
  files.forEach((file) => fs.closeSync(file));
  child.stdin.on("error", () => {}).end(input);
  job.pid = child.pid;
  job.status = await new Promise((resolve) => child.on("exit", resolve).on("error", () => resolve(127)));
  if (killsLeftovers && !job.cancelled) signal(job, "SIGKILL");
  while (processes(job).length > 0) await sleep(100);
  clearTimeout(limit);
  free.cores += job.cores;
  free.memory += job.memory;
  end(job);
}

function schedule() {
  for (const job of inState("pending")) {
    job.considered = true;
    if (!job.held && job.cores <= free.cores && job.memory <= free.memory) run(job);
  }
}

function answer(commands, call) {
  const reply = { stdout: "", stderr: "", code: 0 };
  const print = (line) => void (reply.stdout += `${line}\n`);
  const fail = (code, line) => void Object.assign(reply, { code, stderr: `${reply.stderr}${line}\n` });
  // Only the command can read its input, and only the dialect knows whether it should.
  const stdin = () => call.stdin ?? refuse("stdin");
  try {
    commands[call.command]({ ...call, print, fail, stdin });
  } catch (error) {
    fail(error.exitCode ?? 70, error.exitCode === undefined ? error.stack : error.message);
  }
  return reply;
}

function serve(commands) {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    let request = "";
    socket.setEncoding("utf8").on("error", () => {});
    socket.on("data", (chunk) => (request += chunk));
    socket.on("end", () => socket.end(attempt(() => JSON.stringify(answer(commands, JSON.parse(request))))));
  });
  // Jobs run as the daemon's user, so nobody else may submit.
  process.umask(0o077);
  server.listen(`${STATE}/socket`);
  setInterval(schedule, 200);
  process.on("exit", () => jobs.forEach((job) => signal(job, "SIGKILL")));
  process.on("SIGTERM", () => process.exit());
}

/** `unreachable(call)` gives the reply when the daemon is down, or nothing to try again. */
export async function main(commands, unreachable) {
  const [command, ...args] = process.argv.slice(3);
  if (command === "serve") return serve(commands);
  const { SUBMITTER_NODE_OPTIONS, ...env } = process.env;
  const call = { command, args, cwd: process.cwd(), umask: process.umask(), env };
  env.NODE_OPTIONS = SUBMITTER_NODE_OPTIONS || undefined;
  const ask = async () => JSON.parse(await text(connect(`${STATE}/socket`).end(JSON.stringify(call))));
  let reply;
  while (!reply || reply.code === "stdin") {
    if (reply) call.stdin = await text(process.stdin);
    reply = await ask().catch(() => unreachable(call));
  }
  process.stdout.write(reply.stdout ?? "");
  process.stderr.write(reply.stderr ?? "");
  process.exitCode = reply.code;
}
