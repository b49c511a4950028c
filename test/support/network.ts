import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { COMMAND, script, start } from "./processes.ts";
import { tempFolder, until } from "./setup.ts";

const ip = (command) => execFileSync("ip", command.split(" "));

/** A scheduler on a bridge, and hosts around it. Each is a network namespace, and none has a way out. Needs root. */
export async function network(t, schedulerFlags = []) {
  const prefix = `tsw-${randomBytes(3).toString("hex")}`;
  const env = { TMPDIR: tempFolder(t) };
  const addNamespace = (name) => {
    ip(`netns add ${prefix}-${name}`);
    t.teardown(() => ip(`netns delete ${prefix}-${name}`));
    ip(`-n ${prefix}-${name} link set lo up`);
    return ["ip", "netns", "exec", `${prefix}-${name}`];
  };
  const tsworkerIn = ([program, ...rest], args) =>
    start(t, program, [...rest, process.execPath, COMMAND, ...args], { env });
  const hub = addNamespace("hub");
  const onHub = (command) => ip(`-n ${prefix}-hub ${command}`);
  ["link add switch type bridge", "address add 10.77.0.1/24 dev switch", "link set switch up"].forEach(onHub);

  const file = join(tempFolder(t), "connection.json");
  const scheduler = tsworkerIn(hub, ["scheduler", "--connection-file", file, "--host", "10.77.0.1", ...schedulerFlags]);
  await until("the scheduler listens", () => existsSync(file));
  // Otherwise peers would take the Unix socket.
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), host: "the-hub" }));

  let hosts = 1;
  const addHost = () => {
    const name = `host${++hosts}`;
    const inside = addNamespace(name);
    onHub(`link add ${name} type veth peer name eth0 netns ${prefix}-${name}`);
    onHub(`link set ${name} master switch up`);
    ip(`-n ${prefix}-${name} address add 10.77.0.${hosts}/24 dev eth0`);
    ip(`-n ${prefix}-${name} link set eth0 up`);
    return {
      address: `10.77.0.${hosts}`,
      inside,
      startJob: () => tsworkerIn(inside, [file, "--cores", "1", "--memory", "1GiB"]),
      /** `client` is in scope. */
      run: (source) =>
        script(t, `const client = await connect(${JSON.stringify(file)});\n${source}`, { prefix: inside }),
      cut: () => onHub(`link set ${name} nomaster`),
      mend: () => onHub(`link set ${name} master switch`),
      /** It then reaches only the scheduler, as behind a firewall. */
      isolate: () => onHub(`link set ${name} type bridge_slave isolated on`),
    };
  };
  return { scheduler, addHost };
}
