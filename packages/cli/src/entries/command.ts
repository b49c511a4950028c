#!/usr/bin/env node
import { TsworkerError } from "@tsworker/protocol";
import { refuseMistypedCommand } from "../mistyped-command.ts";
import { program } from "../program.ts";

async function main(): Promise<void> {
  const args = process.argv.slice(2);
  if (args.length === 0) program.help({ error: true });
  refuseMistypedCommand(program, args);
  await program.parseAsync();
}

main().then(
  () => process.exit(),
  (error: unknown) => {
    // An error of the operating system's names its cause and its path, and is no bug of ours.
    const isExplained = error instanceof TsworkerError || (error instanceof Error && "syscall" in error);
    console.error(isExplained ? `tsworker: ${error.message}` : error);
    process.exit(1);
  },
);
