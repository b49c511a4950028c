import { fork } from "node:child_process";

/**
 * Runs this command again in a session of its own, with `--in-background`, and resolves with what it has to say once it
 * is up. Until then its stderr is ours. If it ends instead, this resolves with nothing and takes over its exit code.
 */
export function startDetached<Message>(): Promise<Message | undefined> {
  const [, entry = "", ...args] = process.argv;
  const child = fork(entry, [...args, "--in-background"], {
    detached: true,
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  child.stderr!.pipe(process.stderr);
  return new Promise((resolve, reject) => {
    child.once("error", reject);
    child.once("message", (message) => resolve(message as Message));
    child.once("close", (code) => {
      process.exitCode = code || 1;
      resolve(undefined);
    });
  });
}

/** The command that called `startDetached`, as the process in the background sees it. */
export class Starter {
  /** Resolves if it ends before `release`, as on Ctrl-C. */
  readonly gaveUp: Promise<void>;
  private isReleased = false;

  constructor() {
    // Nobody reads it once the starter has gone.
    process.stderr.on("error", () => undefined);
    this.gaveUp = new Promise((resolve) => {
      if (!process.connected) resolve();
      process.once("disconnect", () => this.isReleased || resolve());
    });
  }

  release(message: object): void {
    this.isReleased = true;
    process.send!(message, undefined, {}, () => undefined);
  }
}
