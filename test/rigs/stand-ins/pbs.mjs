// What OpenPBS 23.06 prints and does with job history off, as far as an adapter can tell.
import * as fs from "node:fs";
import { basename, resolve } from "node:path";
import { attempt, cancel, CORES, free, HOST, jobs, main, MEMORY, refuse, STATE, USER } from "./queue.mjs";

const VERSION = "pbs_version = 23.06.06";
// A path is printable ASCII, and a colon before its first slash ends a host name.
const PATH = new RegExp(`^(${HOST}:|(?![^/]*:))[ -~]+$`);
const FORMS = { j: /^(oe|eo|n)$/, k: /^([oed]+|n)$/, m: /^([abej]+|n)$/, S: /^\//, o: PATH, e: PATH };
const server = { max_array_size: 10000, max_queued: Infinity, chunk: ["ncpus", "mem", "mpiprocs"] };
/** Plain jobs and array parents by id. Each has its `elements`; a plain job has one, without an index. */
const submissions = new Map();
let nextNumber = 0;

const usage = (command, message, code = 2) =>
  refuse(code, `${message ? `${message}\n` : ""}usage: ${command} [options] ...`);
const illegal = (what) => refuse(166, `qsub: Illegal attribute or resource value ${what}`);

function getopt(command, args, letters, code = 2) {
  const options = [];
  const rest = [...args];
  while (/^-./.test(rest[0] ?? "")) {
    const [, letter, ...tail] = rest.shift();
    if (!letters.includes(letter)) usage(command, `${command}: invalid option -- '${letter}'`, code);
    const takesValue = letters.includes(`${letter}:`);
    if (!takesValue && tail.length > 0) rest.unshift(`-${tail.join("")}`);
    const value = takesValue ? tail.join("") || rest.shift() : true;
    options.push([letter, value ?? usage(command, `${command}: option requires an argument -- '${letter}'`)]);
  }
  return [options, rest];
}
const qsubOptions = (args, code) => getopt("qsub", args, "A:e:fhj:J:k:l:m:M:N:o:p:P:q:r:S:v:VW:", code);

/** Directives end at the first command. Quotes and backslashes work, but a backslash in quotes is literal. */
function directives(script) {
  const lines = script.split("\n");
  const firstCommand = lines.findIndex((line) => /^\s*[^#\s]/.test(line));
  return lines.slice(0, firstCommand < 0 ? undefined : firstCommand).flatMap((line) => {
    const text = /^\s*#PBS(.*)/.exec(line)?.[1] ?? "";
    const words = (text.match(/(?:"[^"]*"|'[^']*'|\\.|\S)+/g) ?? []).map((word) =>
      word.replace(/"([^"]*)"|'([^']*)'|\\(.)|["']/g, (all, a, b, c) => a ?? b ?? c ?? refuse(1, "qsub: unmatched \0")),
    );
    const [options, rest] = qsubOptions(words, 1);
    return rest.length > 0 ? refuse(1, `qsub: directive error: ${words.join(" ")} `) : options;
  });
}

/** The value of -v has its own quoting, inside that of the directive. No quote or backslash survives it. */
function variables(list, env) {
  const unsendable = () => refuse(1, "qsub: cannot send environment with the job");
  return (list.match(/(?:"[^"]*"|'[^']*'|\\.|[^,])+/g) ?? []).map((item) => {
    const [, name, value] = /^([^=]*)(?:=(.*))?$/s.exec(item);
    const plain = value?.replace(/"([^"]*)"|'([^']*)'|\\(,)|["']/g, (all, a, b, c) => a ?? b ?? c ?? unsendable());
    const text = plain ?? env[name] ?? unsendable();
    if (text.split("'").length % 2 === 0 || text.split('"').length % 2 === 0) unsendable();
    return [name, text.replaceAll("\\", "\\\\").replace(/["']/g, "\\")];
  });
}

function bytes(text, what) {
  const [, count, prefix] = /^(\d+)([kmgtp]?)b?$/i.exec(text) ?? illegal(what);
  return count * 1024 ** (prefix ? "kmgtp".indexOf(prefix.toLowerCase()) + 1 : 0);
}

function resources(lists) {
  const asked = Object.fromEntries(lists.flatMap((list) => list.split(",")).map((item) => item.split(/=(.*)/)));
  for (const name of Object.keys(asked)) {
    if (!/^(select|place|walltime|ncpus|mem)$/.test(name)) refuse(187, `qsub: Unknown resource Resource_List.${name}`);
    if (asked.select && /^(ncpus|mem)$/.test(name))
      refuse(5, `qsub: "-lresource=" cannot be used with "select" or "place", resource is: ${name}`);
  }
  const select = asked.select ?? `1:ncpus=${asked.ncpus ?? 1}${asked.mem ? `:mem=${asked.mem}` : ""}`;
  const [, count = 1, parts] = /^(?:(\d+)(?::|$))?(.*)/.exec(select);
  const chunk = { ncpus: "1", ...Object.fromEntries(parts ? parts.split(":").map((part) => part.split("=")) : []) };
  for (const [name, value] of Object.entries(chunk)) {
    if (!server.chunk.includes(name)) refuse(187, `qsub: Unknown resource: ${name}`);
    if (name !== "mem" && !/^\d+$/.test(value)) illegal(`select.${name}`);
  }
  if (asked.walltime !== undefined && !/^\d+(:\d+){0,2}(\.\d+)?$/.test(asked.walltime))
    illegal("Resource_List.walltime");
  const seconds = asked.walltime?.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
  const clock = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map((n) => `${Math.floor(n)}`.padStart(2, "0"));
  const cores = count * chunk.ncpus;
  const list = { mem: chunk.mem?.toLowerCase(), ncpus: cores, nodect: count, place: asked.place ?? "free", select };
  if (asked.walltime) list.walltime = clock.join(":");
  return { cores, memory: count * bytes(chunk.mem ?? "0", "select.mem"), seconds, list };
}

function qsub({ args, cwd, env, stdin, print }) {
  if (args[0] === "--version") return print(VERSION);
  const [given, [file, ...extra]] = qsubOptions(args);
  if (extra.length > 0) usage("qsub");
  const script = file ? attempt(() => fs.readFileSync(resolve(cwd, file), "utf8")) : stdin();
  if (script === undefined) refuse(1, "qsub: script file:: No such file or directory");
  const all = [...directives(script), ...given];
  const o = { N: file ? basename(file) : "STDIN", q: "workq", j: "n", k: "n", ...Object.fromEntries(all) };
  if (!/^[\w+.-]+$/.test(o.N)) usage("qsub", "qsub: illegal -N value");
  if (o.N.length > 230) refuse(2, "qsub: Job name is too long ");
  for (const [key, form] of Object.entries(FORMS))
    if (key in o && !form.test(o[key])) usage("qsub", `qsub: illegal -${key} value`);
  const [first, last, step = 1] = /^(\d+)-(\d+)(?::([1-9]\d*))?(?:%\d+)?$/.exec(o.J)?.slice(1) ?? [];
  if (o.J && !(last - first > 0)) usage("qsub", "qsub: illegal -J value");
  if (o.J && o.r === "n") usage("qsub", "qsub:  cannot submit non-rerunable Array Job");
  const passed = { PBS_O_HOME: env.HOME, PBS_O_LOGNAME: env.LOGNAME, PBS_O_PATH: env.PATH, PBS_O_WORKDIR: cwd };
  Object.assign(passed, o.V && env, Object.fromEntries(variables(o.v ?? "", env)));
  Object.assign(passed, { PBS_O_QUEUE: o.q, PBS_O_HOST: HOST });
  if (o.q !== "workq") refuse(170, "qsub: Unknown queue");
  const request = resources(all.filter(([letter]) => letter === "l").map(([, list]) => list));
  const count = o.J ? Math.floor((last - first) / step) + 1 : 1;
  if (count > server.max_array_size) refuse(3, "qsub: Array job exceeds server or queue size limit");
  if (jobs.size + count > server.max_queued) refuse(38, "qsub: would exceed complex's per-user limit");

  const number = nextNumber++;
  const id = `${number}${o.J ? "[]" : ""}.${HOST}`;
  const parent = { ...request, id, number, o, args, cwd, passed, script, held: o.h };
  parent.elements = Array.from({ length: count }, (_, i) => element(parent, o.J && Number(first) + i * step));
  parent.elements.forEach((job) => jobs.add(job));
  submissions.set(id, parent);
  print(id);
}

function outputPath({ o, cwd, number, index, id }, stream) {
  const mark = index ?? "^array_index^";
  const given = o[stream]?.replace(/^[a-z\d.-]*:/i, "").replaceAll("^array_index^", mark);
  if (!given) return `${cwd}/${o.N}.${stream}${number}${o.J ? `.${mark}` : ""}`;
  const path = resolve(cwd, given);
  const isFolder = given.endsWith("/") || attempt(() => fs.statSync(path).isDirectory());
  return isFolder ? `${path}/${id}.${stream === "o" ? "OU" : "ER"}` : path;
}

function element(parent, index) {
  const { o, number, cores } = parent;
  const id = o.J ? `${number}[${index}].${HOST}` : parent.id;
  const job = { ...parent, parent, id, index, state: "pending" };
  const spool = `${STATE}/spool/${id}`;
  const streams = { oe: ["o"], eo: ["e"], n: ["o", "e"] }[o.j];
  const written = {};
  job.launch = () => {
    parent.began ??= job.started;
    for (const stream of streams) {
      const live = o.k.includes("d") ? outputPath(job, stream) : `${USER.homedir}/${o.N}.${stream}${number}`;
      const isLive = o.k.includes(stream) && attempt(() => !fs.writeFileSync(live, ""));
      written[stream] = isLive ? live : `${spool}.${stream}`;
    }
    fs.writeFileSync(`${spool}.SC`, job.script, { mode: 0o700 });
    fs.mkdirSync(spool);
    const command = o.S ?? USER.shell;
    const env = { HOME: USER.homedir, USER: USER.username, LOGNAME: USER.username, PATH: "/bin:/usr/bin" };
    Object.assign(env, job.passed, { PBS_JOBID: id, PBS_JOBNAME: o.N, PBS_QUEUE: o.q, PBS_ENVIRONMENT: "PBS_BATCH" });
    Object.assign(env, { NCPUS: cores, OMP_NUM_THREADS: cores, TMPDIR: spool, SHELL: command });
    if (o.J) Object.assign(env, { PBS_ARRAY_ID: parent.id, PBS_ARRAY_INDEX: index });
    // A login shell is given the script's path on stdin, so the script is never the top process.
    const shell = { command, argv0: `-${basename(command)}`, input: `${spool}.SC\n`, killsLeftovers: true };
    return { ...shell, env, cwd: USER.homedir, stdout: written.o ?? written.e, stderr: written.e ?? written.o };
  };
  job.expire = () => {
    const message = `=>> PBS: job killed: walltime ${job.seconds + 1} exceeded limit ${job.seconds}\n`;
    attempt(() => fs.appendFileSync(written.e ?? written.o, message));
    cancel(job, "SIGTERM", "SIGKILL");
  };
  job.finish = () => {
    for (const stream of streams)
      attempt(() => fs.writeFileSync(outputPath(job, stream), fs.readFileSync(`${spool}.${stream}`)));
    for (const suffix of ["", ".SC", ".o", ".e"]) fs.rmSync(spool + suffix, { recursive: true, force: true });
    jobs.delete(job);
    if (!parent.elements.some((other) => jobs.has(other))) submissions.delete(parent.id);
  };
  return job;
}

function comment(job) {
  const when = (date) => `${date.toDateString().slice(0, 10)} at ${date.toTimeString().slice(0, 5)}`;
  const size = (count) => (count % 2 ** 30 ? `${Math.ceil(count / 1024)}kb` : `${count / 2 ** 30}gb`);
  if (job.state === "ended") return "Subjob finished";
  const ending = job.cancelled ? ` and terminated by ${USER.username}@${HOST}` : "";
  if (job.started) return `Job run at ${when(job.started)} on (${HOST}:ncpus=${job.cores})${ending}`;
  // A waiting element only repeats its parent's comment, so it has no reason once another has started.
  const { began, elements } = job.parent ?? job;
  if (began) return `Job Array Began at ${when(began)}`;
  if (job.held || !elements.at(-1).considered) return undefined;
  const never = job.cores > CORES || job.memory > MEMORY;
  const left = never ? { cores: CORES, memory: MEMORY } : free;
  const short =
    job.cores > left.cores
      ? `ncpus (R: ${job.cores} A: ${left.cores} T: ${CORES})`
      : `mem (R: ${job.list.mem} A: ${size(left.memory)} T: ${size(MEMORY)})`;
  return `${never ? "Can Never Run" : "Not Running"}: Insufficient amount of resource: ${short}`;
}

function attributes(job) {
  const { o, elements } = job;
  const waiting = job.held && job.index === undefined ? "H" : "Q";
  const runsAsElement = o.J && job.state === "running";
  const pairs = Object.entries(job.passed).filter(([, value]) => value !== undefined);
  return {
    Job_Name: o.N,
    Job_Owner: `${USER.username}@${HOST}`,
    job_state: { running: "R", ended: "X" }[job.state] ?? (job.began ? "B" : waiting),
    queue: o.q,
    Account_Name: o.A,
    Hold_Types: job.held ? "u" : "n",
    Join_Path: o.j,
    Keep_Files: o.k,
    Output_Path: `${HOST}:${outputPath(runsAsElement ? job : (job.parent ?? job), "o")}`,
    ...Object.fromEntries(Object.entries(job.list).map(([name, value]) => [`Resource_List.${name}`, value])),
    Variable_List: pairs.map(([name, value]) => `${name}=${value.replace(/["',\\]/g, "\\$&")}`).join(","),
    comment: comment(job),
    Submit_arguments: (!runsAsElement && job.args.join(" ")) || undefined,
    array: elements && "True",
    array_index: runsAsElement ? job.index : undefined,
  };
}

/** Gives the full id, the submission, and the plain job, parent or elements that the id names. */
function find(command, given) {
  const [, number, range, host = HOST] =
    /^(\d+)(?:\[([\d-]*)\])?(?:\.(.+))?$/.exec(given) ??
    refuse(1, `${command}: illegally formed job identifier: ${given}`);
  const parent = submissions.get(`${number}${range === undefined ? "" : "[]"}.${host}`);
  const [first, last = first] = range?.split("-") ?? [];
  const inRange = (job) => !range || (job.index >= first && job.index <= last);
  return {
    id: given.includes(".") ? given : `${given}.${HOST}`,
    parent,
    range,
    found: parent?.elements.filter(inRange),
  };
}

function qstat({ args, print, fail }) {
  if (args[0] === "--version") return print(VERSION);
  const [options, ids] = getopt("qstat", args, "tEfwx");
  const o = Object.fromEntries(options);
  if (o.x) return fail(0, `qstat: PBS is not configured to maintain job history ${ids[0] ?? ""}`);
  const asked = (ids.length > 0 ? ids : [...submissions.keys()]).map((id) => find("qstat", id));
  const unknown = asked.filter(({ found }) => !found?.length);
  // One request for all ids fails only if every one is unknown, and then names only the last.
  const reported = !o.E ? unknown : unknown.length === asked.length ? unknown.slice(-1) : [];
  for (const { id } of reported) fail(153, `qstat: Unknown Job Id ${id}`);
  const shown = asked.flatMap(({ parent, range, found = [] }) =>
    parent && range === "" ? [parent, ...(o.t ? found : [])] : found,
  );
  if (!o.f && shown.length > 0) print("Job id  Name  User  Time Use S Queue\n------  ----  ----  -------- - -----");
  for (const job of shown) {
    const all = attributes(job);
    const lines = Object.entries(all).flatMap(([name, value]) => (value === undefined ? [] : `    ${name} = ${value}`));
    const wrapped = o.w ? lines : lines.map((line) => line.match(/.{1,78}/g).join("\n\t"));
    if (o.f) print(`Job Id: ${job.id}\n${wrapped.join("\n")}\n`);
    else print(`${job.id}  ${all.Job_Name}  ${USER.username}  0 ${all.job_state} ${all.queue}`);
  }
}

function qselect({ args, print }) {
  const { u = USER.username, N } = Object.fromEntries(getopt("qselect", args, "u:N:")[0]);
  for (const { id, o } of submissions.values()) if (u === USER.username && (!N || N === o.N)) print(id);
}

/** qdel joins the elements of one array into one range, and may lose those past a gap. Here it always does. */
function joinElements(asked) {
  const plain = asked.filter(({ range }) => range === undefined);
  const arrays = new Map();
  for (const item of asked.filter(({ range }) => range !== undefined)) {
    const key = item.id.replace(/\[.*\]/, "");
    const other = arrays.get(key);
    arrays.set(key, other?.found ? { ...other, range: "-", found: [...other.found, ...item.found] } : item);
  }
  for (const item of arrays.values()) {
    if (item.range !== "-") continue;
    const sorted = [...new Set(item.found)].sort((a, b) => a.index - b.index);
    item.found = sorted.filter((job, i) => job.index === sorted[0].index + i);
  }
  return [...plain, ...arrays.values()];
}

function qdel({ args, fail }) {
  const [options, ids] = getopt("qdel", args, "W:");
  if (ids.length === 0) usage("qdel");
  const signals = Object.fromEntries(options).W === "force" ? ["SIGKILL"] : ["SIGTERM", "SIGKILL"];
  const asked = joinElements(ids.map((given) => find("qdel", given)));
  // The server thinks it is done after the last id that it has a record of. It has none of a waiting element.
  const isSingle = ({ range }) => /^\d+$/.test(range);
  const last = asked.findLastIndex((item) => item.found && (!isSingle(item) || item.found[0]?.state === "running"));
  let awaitsNode = false;
  for (const [i, item] of asked.entries()) {
    const { id, range, found } = item;
    const live = found?.filter((job) => jobs.has(job)) ?? [];
    if (!found) fail(153, `qdel: Unknown Job Id ${id}`);
    else if (found.length === 0 || /^(\d+)-\1$/.test(range)) fail(156, `qdel: Invalid request ${id}`);
    else if (live.length === 0 && isSingle(item)) fail(55, `qdel: Request invalid for finished array subjob ${id}`);
    else for (const job of live) cancel(job, ...signals);
    awaitsNode ||= live.some((job) => job.state === "running");
    if (i < last || awaitsNode || i === asked.length - 1) continue;
    if (live.length === 0) return;
    if (range === undefined) {
      console.error(`The real server crashes on qdel ${ids.join(" ")}: a waiting job, then only ids without a record.`);
      return void setTimeout(() => process.exit(1), 20);
    }
  }
}

/** Only what a test needs in order to meet a limit or to ask for GPUs. */
function qmgr({ args }) {
  const request = args.join(" ");
  const resource = /^-c create resource (\w+)/.exec(request)?.[1];
  if (resource) return server.chunk.push(resource);
  const [, name, value] =
    /^-c (?:un)?set server (max_array_size|max_queued)(?:\D+(\d+).*)?$/.exec(request) ?? usage("qmgr");
  server[name] = Number(value ?? (name === "max_queued" ? Infinity : 10000));
}

await main({ qsub, qstat, qselect, qdel, qmgr }, ({ command, args }) => {
  if (args[0] === "--version") return { stdout: `${VERSION}\n`, code: 0 };
  if (command === "qdel") return { stderr: `Connection refused\nCouldn't connect to cluster: ${HOST}\n`, code: 162 };
  const stderr = `Connection refused\n${command}: cannot connect to server ${HOST} (errno=15010)\n`;
  return { stderr, code: command === "qstat" ? 255 : 162 };
});
