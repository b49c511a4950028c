import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { localCluster } from "./support/local.ts";
import { isAlive, linesOf } from "./support/processes.ts";
import { failureOf, tempFolder, until } from "./support/setup.ts";

const { client } = await localCluster(t, { cores: 1, env: { INHERITED: "yes" } });
const shell = (line, options, through = client) => through.exec("sh", ["-c", line], options);

await t.test("exec passes arguments as they are, futures among them, and runs in the script's folder", async () => {
  const result = await client.exec("printf", ["%s|", "a b; $HOME", 5, client.submit(() => "later")]);
  assert.deepEqual(result, { stdout: "a b; $HOME|5|later|", stderr: "", exitCode: 0 });
  assert.equal((await client.exec("pwd")).stdout, `${process.cwd()}\n`);
  assert.equal((await client.exec("cat")).stdout, "");
});

await t.test("exec takes a folder, variables and input, and writes output to files", async (t) => {
  const cwd = tempFolder(t);
  const options = {
    cwd,
    env: { ADDED: "1", INHERITED: undefined },
    input: client.submit(() => "fed"),
    stdout: "out/all",
    stderr: "out/all",
  };
  assert.deepEqual(await shell('cat; echo " $ADDED-$INHERITED $PWD" >&2', options), {
    stdout: "",
    stderr: "",
    exitCode: 0,
  });
  assert.equal(readFileSync(join(cwd, "out/all"), "utf8"), `fed 1- ${cwd}\n`);
  await shell("head -c 30000000 /dev/zero", { cwd, stdout: "large" });
  assert.equal(readFileSync(join(cwd, "large")).length, 30_000_000);
});

await t.test("a program that fails rejects with its exit code and output", async () => {
  const error = await failureOf(shell("echo out; echo why >&2; exit 3"));
  assert.deepEqual({ ...error }, { stdout: "out\n", stderr: "why\n", exitCode: 3 });
  assert.match(error.message, /exit code 3[^]*why/);
  assert.equal((await shell("exit 3", { reject: false })).exitCode, 3);
  assert.equal((await failureOf(shell("kill -SEGV $$"))).signal, "SIGSEGV");
  assert.match((await failureOf(client.exec("no-such-program"))).message, /ENOENT.*no-such-program/);
  assert.match((await failureOf(client.exec("ls", [], { cwd: "/no/such/folder" }))).message, /cwd.*no such folder/);
});

await t.test("output past the bound stops the program, and says what to do", async () => {
  const error = await failureOf(client.exec("yes", [], { maxOutput: "1MiB" }));
  assert.equal(error.code, "LIMIT_EXCEEDED");
  assert.match(error.message, /more than 1 MiB to stdout.*file/);
});

const endings = {
  "it is cancelled": (future) => future.cancel(),
  "it times out": () => undefined,
  "its worker is killed": async (future) => {
    process.kill((await client.status()).workers[0].pid, "SIGKILL");
    await failureOf(future);
  },
};
for (const [name, end] of Object.entries(endings)) {
  await t.test(`a whole process tree that ignores SIGTERM ends when ${name}`, async (t) => {
    const pids = join(tempFolder(t), "pids");
    const through = client.with({ rerun: false, timeout: name === "it times out" ? "1s" : undefined });
    const future = shell(
      `trap '' TERM; (sleep 600 & echo $! >> ${pids}; wait) & echo $$ >> ${pids}; wait`,
      {},
      through,
    );
    await until("it starts", () => linesOf(pids).length === 2);
    await end(future);
    assert.ok(["CANCELLED", "TIMEOUT", "WORKER_CRASHED"].includes((await failureOf(future)).code));
    await until("the tree is gone", () => !linesOf(pids).some(isAlive));
  });
}

await t.test("what a finished program left in the background neither holds the task nor lives on", async () => {
  const { stdout } = await shell("sleep 600 & echo $!");
  await until("it is gone", () => !isAlive(Number(stdout)));
});
