// What volclava 2.2 prints and does, as far as an adapter can tell. Like it, this knows none of IBM's later options.
import * as fs from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt, cancel, CORES, free, HOST, jobs, main, refuse, signal, STATE, USER } from "./queue.mjs";

// The first name that an argument starts with wins, which is how `-oo x` becomes `-o o` and the command `x`.
const BSUB_OPTIONS = "E: T: a: w: f: k: R: m: Jd: J: L: u: is: i: o: e: n: q: b: t: sp: s: c: v: p: W: F: D: S: C: M: P: r H x N B"; // prettier-ignore
const KILL = ["SIGINT", "SIGTERM", "SIGKILL"];
let nextId = 1;

const reject = (reason) => refuse(255, `${reason}. Job not submitted.`);
const setting = (file, name) =>
  new RegExp(`^${name} *= *(\\w+)`, "m").exec(fs.readFileSync(`${STATE}/etc/${file}`, "utf8"))?.[1];
const arrayLimit = () => Number(setting("lsb.params", "MAX_JOB_ARRAY_SIZE") ?? 1000);
const perTask = () => /^y/i.test(setting("lsb.params", "RESOURCE_RESERVE_PER_TASK") ?? "");

function getopt(command, args, names) {
  const usage = (problem) => refuse(255, `${command}: ${problem}\nUsage: ${command} [options] ...`);
  const options = {};
  const rest = [...args];
  while (rest[0]?.startsWith("-")) {
    const word = rest.shift().slice(1);
    const known = names.split(" ").find((name) => word.startsWith(name.replace(":", "")));
    const name = known?.replace(":", "") ?? usage(`illegal option -- ${word}`);
    if (known === name && word !== name) usage(`option cannot have an argument -- ${name}`);
    if (name === "R" && options.R) reject("Invalid syntax; the -R option was used more than once.\n");
    options[name] = known === name || word.slice(name.length) || rest.shift();
    if (options[name] === undefined) usage(`option requires an argument -- ${name}`);
  }
  return [options, rest];
}

/** There are no escapes. A quote counts only at the start of a word, and blanks within it shrink to one. */
function directiveWords(line) {
  const input = /^\s*#\s*BSUB\s*(-.*)/.exec(line)?.[1].trim().split(/\s+/) ?? [];
  const words = [];
  while (input.length > 0) {
    let word = input.shift();
    if (/^["']/.test(word)) {
      const quote = word[0];
      word = word.slice(1) || (input.shift() ?? "");
      let end = word.indexOf(quote);
      while (end < 0 && input.length > 0) end = (word += ` ${input.shift()}`).lastIndexOf(quote);
      if (end < 0) break;
      word = word.slice(0, end).trimEnd();
    }
    if (word.startsWith("#")) break;
    words.push(word);
  }
  return words;
}

/** Expands `1-3,7`. */
const expand = (list) =>
  list.split(",").flatMap((part) => {
    const [first, last = first] = part.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });

/** A range that is malformed or over the limit is not refused: it becomes part of an ordinary job's name. */
function indices(name) {
  const [, base, list] = /^([^[]*)\[([\d,-]+)\](?:%\d+)?$/.exec(name) ?? [];
  const all = list ? expand(list) : [];
  if (!(all[0] >= 1 && all.length <= arrayLimit())) return [{ index: 0, name }];
  return all.map((index) => ({ index, name: `${base}[${index}]`, base, last: all.at(-1) }));
}

function bsub({ args, cwd, env, umask, stdin, print }) {
  const [given, command] = getopt("bsub", args, BSUB_OPTIONS);
  const script = command.length > 0 ? command.join(" ") : stdin();
  if (!script.trim()) reject("No command is specified");
  // All directives form one argument list, so a stray word hides every option after it.
  const [embedded] = getopt("bsub", command.length > 0 ? [] : script.split("\n").flatMap(directiveWords), BSUB_OPTIONS);
  const o = { n: "1", J: script.trim().replaceAll("\n", ";").slice(0, 254), ...embedded, ...given };
  if (o.c && !/^(\d+:)?\d+$/.test(o.c)) reject(`${o.c}: Bad CPULIMIT specification`);
  if (o.W && !/^(\d+:)?\d+$/.test(o.W)) reject(`${o.W}: Bad RUNLIMIT specification`);
  if (o.M && !/^0*[1-9]\d*$/.test(o.M)) reject(`${o.M}: MEMLIMT value should be a positive integer`);
  if (!/^\d+$/.test(o.n)) reject("Bad argument for option -n");
  if (o.n < 1) reject("The number of processors must be a positive integer");
  if (o.J.length > 254) reject("Bad job name");
  if (o.q && o.q !== "normal") reject(`${o.q}: No such queue`);
  // Somewhat more slots than there are is accepted, and pends for ever.
  if (o.n > 3 * CORES) reject("Too many processors requested");
  const section =
    /span\[(hosts=1|ptile=\d+)\]|rusage\[mem=[\d.]+\]|select\[(mem|ncpus|type|hname)\b[^\]]*\]|order\[[^\]]*\]/g;
  if (o.R?.replace(section, "").trim()) reject("Bad resource requirement syntax");

  const unit = 1024 ** ("KMGT".indexOf((setting("lsf.conf", "LSF_UNIT_FOR_LIMITS") ?? "MB")[0]) + 1);
  const memory = (/rusage\[mem=([\d.]+)/.exec(o.R)?.[1] ?? 0) * unit * (perTask() ? o.n : 1);
  const seconds = 60 * (o.W ?? "0").split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
  const shared = { id: nextId++, o, cwd, env, umask, script, memory, seconds, cores: Number(o.n), held: o.H };
  for (const index of indices(o.J)) jobs.add(element({ ...shared, ...index, state: "pending", submitted: new Date() }));
  print(`Job <${shared.id}> is submitted to ${o.q ? "" : "default "}queue <normal>.`);
}

function element(job) {
  const { id, index, o, cores } = job;
  const spool = `${STATE}/spool/${id}.${index}`;
  job.launch = () => {
    fs.writeFileSync(spool, job.script, { mode: 0o700 });
    const env = { ...job.env, LSB_JOBID: id, LSB_JOBINDEX: index, LSB_JOBINDEX_END: job.last, LSB_JOBNAME: o.J };
    Object.assign(env, { LSB_MCPU_HOSTS: `${HOST} ${cores} `, LSB_HOSTS: Array(cores).fill(HOST).join(" ") });
    Object.assign(env, { LSB_QUEUE: "normal", LS_SUBCWD: job.cwd });
    const args = ["-c", `umask ${job.umask.toString(8)}; "$0"; exit $?`, spool];
    const cwd = fs.existsSync(job.cwd) ? job.cwd : "/tmp";
    return { command: "/bin/sh", args, env, cwd, stdout: `${spool}.out`, stderr: `${spool}.${o.e ? "err" : "out"}` };
  };
  job.expire = () => {
    signal(job, "SIGUSR2");
    // The real wait is ten minutes.
    setTimeout(() => job.state === "running" && cancel(job, ...KILL), 10_000);
  };
  job.finish = () => {
    if (!job.started) return;
    const outcome = job.status === 0 ? "Successfully completed." : `Exited with exit code ${job.status ?? 130}.`;
    const subject = `Job ${label(job)}: <${o.J}> ${job.status === 0 ? "Done" : "Exited"}`;
    const report = `Sender: LSF System <${USER.username}@${HOST}>\nSubject: ${subject}\n\n# LSBATCH: User input\n${job.script}\n\n${outcome}\n\nThe output (if any) follows:\n\n`;
    const deliver = (given, kind, head) => {
      const name = (given.endsWith("/") ? `${given}%J${index ? ".%I" : ""}.${kind}` : given).replaceAll("%J", id);
      fs.appendFileSync(resolve(job.cwd, name.replaceAll("%I", index)), head + fs.readFileSync(`${spool}.${kind}`));
    };
    // What can't be delivered would be mailed, and is lost here.
    attempt(() => deliver(o.o, "out", o.N ? "" : report));
    attempt(() => deliver(o.e, "err", ""));
    for (const suffix of ["", ".out", ".err"]) fs.rmSync(spool + suffix, { force: true });
  };
  return job;
}

const label = (job) => (job.index ? `${job.id}[${job.index}]` : job.id);

function byId(given) {
  const [, id, list] = /^(\d+)(?:\[([\d,-]+)\])?$/.exec(given) ?? refuse(255, `${given}: Illegal job ID.`);
  const wanted = list && new Set(expand(list));
  return [...jobs].filter((job) => job.id === Number(id) && (!wanted || wanted.has(job.index)));
}

/** Whatever follows the first `*` is ignored. */
function byName(pattern) {
  if (/\[[^\]]*$/.test(pattern)) refuse(255, "Bad job name");
  const matches = (name) => (pattern.includes("*") ? name?.startsWith(pattern.split("*")[0]) : name === pattern);
  return [...jobs].filter((job) => matches(job.name) || matches(job.base));
}

function reason(job) {
  if (job.held) return "The job was suspended by the user while pending: 1 host;";
  if (!job.considered) return "New job is waiting for scheduling: 1 host;";
  if (free.cores === 0) return "Job slot limit reached: 1 host;";
  if (job.memory > free.memory) return "Job requirements for reserving resource (mem) not satisfied: 1 host;";
  if (job.cores <= CORES || !job.o.R?.includes("hosts=1")) return "Not enough job slot(s): 1 host;";
  return "Not enough processors to meet the job's spanning requirement: 1 host;";
}

function details({ o, script, cores, status, ...job }, state) {
  const command = script.replaceAll("\n", ";").slice(0, 254);
  return `
Job <${label(job)}>, Job Name <${job.name}>, User <${USER.username}>, Status <${state}>, Queue <normal>, Command <${command}>
Submitted from host <${HOST}>, ${cores} Task(s), Requested Resources <${o.R}>;${status ? `\nExited with exit code ${status}.` : ""}`;
}

function bjobs({ args, print, fail }) {
  const [o, ids] = getopt("bjobs", args, "w a p UF J: u:");
  const onlyPending = o.p && !o.a && ids.length === 0;
  const named = o.J ? byName(o.J) : [...jobs];
  const lookUp = (id) => byId(id).filter((job) => !o.J || named.includes(job));
  const wanted = (job) => (onlyPending ? job.state === "pending" : o.a || job.state !== "ended");
  const shown = ids.length > 0 ? ids.flatMap(lookUp) : named.filter(wanted);
  if (ids.length === 0 && shown.length === 0)
    refuse(254, o.J ? `Job <${o.J}> is not found` : `No ${o.a ? "" : o.p ? "pending " : "unfinished "}job found`);
  // A list of only pending jobs has no EXEC_HOST column.
  const widths = onlyPending ? [7, 7, 5, 11, 14, 18] : [7, 7, 5, 10, 11, 11, 10];
  const row = (...all) => {
    const cells = all.filter((_, i) => !onlyPending || i !== 5);
    print(cells.map((cell, i) => `${cell}`.padEnd(widths[i])).join(" "));
  };
  if (shown.length > 0 && !o.UF)
    row("JOBID", "USER", "STAT", "QUEUE", "FROM_HOST", "EXEC_HOST", "JOB_NAME", "SUBMIT_TIME");
  for (const job of ["running", "pending", "ended"].flatMap((state) => shown.filter((job) => job.state === state))) {
    const states = { pending: job.held ? "PSUSP" : "PEND", running: "RUN", ended: job.status === 0 ? "DONE" : "EXIT" };
    const hosts = job.started ? Array(job.cores).fill(HOST).join(":") : o.w ? "   -" : "";
    const time = `${job.submitted}`
      .slice(4, 21)
      .replace(/ 0(\d) /, "  $1 ")
      .replace(/\d{4} /, "");
    const name = o.w || job.name.length <= 10 ? job.name : `*${job.name.slice(-9)}`;
    if (o.UF) print(details(job, states[job.state]));
    else row(job.id, USER.username, states[job.state], "normal", HOST, hosts, name, time);
    if (o.p && job.state === "pending") print(` ${reason(job)}`);
  }
  for (const id of ids) if (lookUp(id).length === 0) fail(255, `Job <${id}> is not found`);
}

function bkill({ args, print, fail }) {
  const [o, ids] = getopt("bkill", args, "J:");
  const targets = o.J ? byName(o.J).map((job) => `${label(job)}`) : ids;
  if (targets.length === 0)
    refuse(255, o.J ? `Job <${o.J}> is not found` : "Job ID or one of '-m', '-u' '-q' and '-J' must be specified.");
  for (const id of targets) {
    const found = byId(id);
    if (found.length === 0) fail(255, `Job <${id}>: No matching job found`);
    else if (found[0].index && !id.includes("[")) {
      const live = () => found.filter((job) => job.state !== "ended");
      fail(255, `Job <${id}>: ${live().length > 0 ? "Operation is in progress" : "Job has already finished"}`);
      setTimeout(() => live().forEach((job) => cancel(job, ...KILL)), 500);
    } else
      for (const job of found) {
        if (job.state === "ended") fail(255, `Job <${label(job)}>: Job has already finished`);
        else {
          print(`Job <${label(job)}> is being terminated`);
          cancel(job, ...KILL);
        }
      }
  }
}

function bparams({ print }) {
  print("\nSystem default queues for automatic queue selection:\n    DEFAULT_QUEUE = normal\n");
  print(`The maximum number of jobs in a job array.\n    MAX_JOB_ARRAY_SIZE = ${arrayLimit()}\n`);
  print(`Mbatchd reserves resources based on job tasks:\n    RESOURCE_RESERVE_PER_TASK = ${perTask() ? "Y" : "N"}\n`);
}

const lsid = ({ print }) =>
  print(`volclava project 2.2, Jan  4 2027\n\nMy cluster name is volclava\nMy master name is ${HOST}`);

let tries = 0;
await main({ bsub, bjobs, bkill, bparams, lsid }, async ({ command, env }) => {
  const stderr = `Failed in an LSF library call: LIM is down; try later${command === "bsub" ? ". Job not submitted." : ""}\n`;
  if (++tries >= Number(env.LSB_NTRIES)) return { stderr, code: 255 };
  console.error("LSF daemon (LIM) not responding ... still trying");
  await sleep(2000);
});
