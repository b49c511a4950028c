// Light workers that speak the real protocol, many to a process, but run nothing: each answers with its argument plus one.
// The arguments are a connection file, the number of workers, the threads of each, and the milliseconds of a task.
import { dial, readConnectionFile, ToSupervisor, ToWorker, type FromWorker } from "@tsworker/protocol";
import { range } from "../table.ts";

const DIALLED_AT_ONCE = 100;

const info = readConnectionFile(process.argv[2]!);
const [count = 0, cores = 0, taskMs = 0] = process.argv.slice(3).map(Number);
const supervisorId = `stand-ins-${process.pid}`;

async function join(index: number): Promise<void> {
  const workerId = `${supervisorId}-${index}`;
  const offer = { cores, memoryBytes: 2 ** 34, gpus: 0, resources: [] };
  const hello = { type: "worker", workerId, supervisorId, jobId: workerId, host: "stand-in", pid: 1, offer } as const;
  const connection = await dial<FromWorker>(info, hello);
  const finish = (ids: number[], args: number[]): void =>
    connection.send([
      { type: "finished", outcomes: { ids, failed: ids.map(() => false), values: args.map((x) => x + 1) } },
    ]);
  connection.receive(ToWorker, (message) => {
    if (message.type === "call")
      connection.send([{ type: "timed", functionKey: message.call.functionKey, ms: taskMs || 0.001 }]);
    if (message.type !== "assign") return;
    const [ids, args] = [message.tasks.ids, message.tasks.args as number[]];
    if (taskMs === 0) return finish(ids, args);
    // Each ends at a time of its own, and so in a message of its own.
    ids.forEach((id, at) => setTimeout(finish, Math.round(taskMs * (0.5 + Math.random())), [id], [args[at]!]));
  });
}

const supervisor = await dial(info, { type: "supervisor", supervisorId });
supervisor.receive(ToSupervisor, () => process.exit());
for (let first = 0; first < count; first += DIALLED_AT_ONCE)
  await Promise.all(range(Math.min(DIALLED_AT_ONCE, count - first)).map((index) => join(first + index)));
