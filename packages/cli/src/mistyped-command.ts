import { statSync } from "node:fs";
import type { Command } from "commander";
import { closest, distance } from "fastest-levenshtein";
import { TsworkerError } from "@tsworker/protocol";

const TYPO_DISTANCE = 2;

/** Workers wait for a connection file that is not there yet, so a word that was meant as a command must not pass for one. */
export function refuseMistypedCommand(program: Command, [word = "", ...rest]: string[]): void {
  const names = ["help", ...program.commands.map((command) => command.name())];
  if (!/^\w[\w-]*$/.test(word) || names.includes(word) || statSync(word, { throwIfNoEntry: false })?.isFile()) return;
  const nearest = closest(word.toLowerCase(), names);
  const isTypo = distance(word.toLowerCase(), nearest) <= TYPO_DISTANCE;
  const hasWorkerFlags = program.options.some(({ long }) => rest.some((argument) => argument.split("=")[0] === long));
  if (!isTypo && hasWorkerFlags) return;
  const advice = isTypo ? `Did you mean "${nearest}"?` : "`tsworker --help` lists them.";
  throw new TsworkerError(
    "INVALID_OPTION",
    `There is no command "${word}". ${advice} To wait for a connection file of that name, write ./${word}`,
  );
}
