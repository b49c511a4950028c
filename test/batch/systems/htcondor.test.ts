import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { batchCluster, queue, queueShrinksTo } from "../../support/batch.ts";
import { project, start, withoutWaitNotices } from "../../support/processes.ts";
import { failureOf, ROOT, tempFolder } from "../../support/setup.ts";

const adOf = (id) => JSON.parse(execFileSync("condor_q", [id, "-json"], { encoding: "utf8" }))[0];

t.test("typed attributes, expressions and a pool's settings reach the job", async (t) => {
  const folder = tempFolder(t);
  const proxyFile = join(folder, "proxy");
  execFileSync(
    "openssl",
    `req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 9 -keyout ${folder}/key -out ${proxyFile}`.split(" "),
    { stdio: "ignore" },
  );
  execFileSync("sh", ["-c", `cat ${folder}/key >>${proxyFile}; chmod 600 ${proxyFile}`]);
  const text = `say "hi" \\ $(X) $HOME`;
  const cluster = batchCluster(t, {
    classAds: { Text: text, "+Count": 7, IsTest: true, Sites: ["a", "b"], Twice: { expression: "RequestCpus * 2" } },
    requirements: "TARGET.Memory > 999999999",
    rank: "TARGET.Mips",
    priority: -3,
    account: "physics",
    jobLease: "20m",
    disk: "1GiB",
    proxyFile,
  });
  await cluster.scale(1);
  const ad = adOf(queue()[0]);
  assert.deepEqual(
    [
      ad.Text,
      ad.Count,
      ad.IsTest,
      ad.Sites,
      ad.JobPrio,
      ad.AcctGroup,
      ad.JobLeaseDuration,
      ad.RequestDisk,
      ad.x509userproxy,
    ],
    [text, 7, true, ["a", "b"], -3, "physics", 1200, 2 ** 20, proxyFile],
  );
  assert.match([ad.Twice, ad.Rank, ad.Requirements].join(), /RequestCpus \* 2.*TARGET\.Mips.*Memory > 999999999/);
});

t.test("a worker uses the cores that its slot really got", async (t) => {
  const cluster = batchCluster(t, { cores: 2, directives: ["request_cpus = quantize(2, {5})"] });
  await cluster.waitForWorkers(1);
  assert.equal((await cluster.status()).workers[0].threads, 5);
});

t.test("jobs that are held for a fault are removed, and reject waiting work with the reason", async (t) => {
  const cluster = batchCluster(t, { transferFiles: ["/no/such/input"] });
  cluster.scale(3);
  const error = await failureOf((await cluster.client()).submit(() => 1));
  assert.equal(error.code, "WORKERS_NOT_STARTING");
  assert.match(error.message, /held: Transfer input files failure.*no\/such\/input/);
  await queueShrinksTo(0);
});

t.test("without a shared file system, the worker, Node, the code and its packages all travel", async (t) => {
  const folder = project(t, {
    "model.mjs": `
      import { currentTask } from "tsworker";
      import { Shape } from "shapes";
      export const square = (side) => new Shape(side);
      export const nested = (side) => currentTask().client.submit((n) => square(n).area() + new Shape(1).area(), side);`,
    "node_modules/shapes/package.json":
      '{ "name": "shapes", "type": "module", "exports": "./a.js", "dependencies": { "@maths/times": "1" } }',
    "node_modules/shapes/a.js":
      'import times from "@maths/times"; export class Shape { constructor(side) { this.side = side; } area() { return times(this.side, this.side); } }',
    "node_modules/@maths/times/index.js":
      'const one = Number(require("fs").readFileSync(__dirname + "/one.txt")); module.exports = (a, b) => a * b * one;',
    "node_modules/@maths/times/one.txt": "1",
    "data.txt": "copied",
    "main.mjs": `
      import { existsSync, readFileSync } from "node:fs";
      import { HTCondorCluster } from "tsworker";
      import { Shape } from "shapes";
      import { nested, square } from "./model.mjs";
      const hidden = [process.cwd(), ${JSON.stringify(ROOT)}];
      const hide = hidden.map((path) => \`mount -t tmpfs none \${path}\`).join(" && ");
      const cluster = new HTCondorCluster({
        cores: 2, memory: "1GiB", runDirectory: "run", sharedFilesystem: false, transferNode: true, transferFiles: ["data.txt"],
        wrapper: ["unshare", "--map-root-user", "--mount", "sh", "-c", hide + ' && exec "$@"', "sh"],
      });
      const client = await cluster.client();
      const shape = await client.submit(square, 3);
      console.log(JSON.stringify([
        shape instanceof Shape && shape.area(),
        await client.submit((given) => given instanceof Shape, shape),
        await client.submit(nested, 4),
        await client.submit(() => hidden.some((path) => existsSync(path + "/node_modules"))),
        await client.submit(() => (console.error("on the worker"), process.execPath.startsWith(process.cwd()))),
        await client.submit(() => readFileSync("data.txt", "utf8")),
        (await client.exec("echo", ["program"])).stdout,
      ]));
      await cluster.close();`,
  });
  const { stdout, stderr } = await start(t, process.execPath, ["main.mjs"], { cwd: folder }).ended;
  assert.deepEqual(
    [stdout, withoutWaitNotices(stderr)],
    ['[9,true,17,false,true,"copied","program\\n"]\n', "on the worker\n"],
  );
  const log = readdirSync(join(folder, "run")).find((name) => /^job-.*\.log$/.test(name));
  assert.match(readFileSync(join(folder, "run", log), "utf8"), /on the worker/);
});
