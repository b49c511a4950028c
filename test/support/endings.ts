/** The ways a script can end without close(): what it does last, what is then done to it, and how it should exit. */
export const ENDINGS = {
  "running off its end": { last: "", exit: { code: 0, signal: null } },
  "an exception": { last: 'client.submit(forever); throw new Error("mine");', exit: { code: 1, signal: null } },
  "Ctrl-C": { last: "await client.submit(forever);", signal: "SIGINT", exit: { code: null, signal: "SIGINT" } },
  SIGTERM: { last: "await client.submit(forever);", signal: "SIGTERM", exit: { code: null, signal: "SIGTERM" } },
  "kill -9": { last: "await client.submit(forever);", signal: "SIGKILL", exit: { code: null, signal: "SIGKILL" } },
};

/** A script that prints its cluster's status once it is up, and ends when its standard input does. */
export const endingScript = (setUp, { last }) => `
  ${setUp}
  const client = await cluster.client();
  const forever = () => { for (;;); };
  console.log(JSON.stringify(await cluster.status()));
  for await (const _ of process.stdin);
  ${last}`;

export function end(running, { signal }) {
  running.child.stdin.end();
  if (signal) running.signalGroup(signal);
  return running.ended.then(({ code, signal }) => ({ code, signal }));
}
