import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";

// A script takes a few seconds. This only bounds a task that never settles.
const SCRIPT_TIMEOUT_MS = 180_000;
const RECORDER_PATH = JSON.stringify(join(import.meta.dirname, "recorder.ts"));

export function writeModules(project, directory) {
  mkdirSync(join(directory, project.directoryName), { recursive: true });
  for (const [fileName, source] of project.modules)
    writeFileSync(join(directory, project.directoryName, fileName), source);
}

/**
 * Runs `projects`, which have the same format, as one entry script. Importing each project's script from a driver
 * would make it a project module, for which the semantics differ. Returns the outcomes by "label/index".
 */
export async function runScript(projects, directory, connectionFile) {
  const [{ format, seed }] = projects;
  const scriptPath = join(directory, `script-${seed}.${format}`);
  const outcomePath = join(directory, `outcomes-${seed}.jsonl`);
  writeFileSync(scriptPath, renderScript(projects, format));
  writeFileSync(outcomePath, "");
  const { failed, shortMessage, stderr } = await execa(process.execPath, [scriptPath, connectionFile, outcomePath], {
    stdout: "ignore",
    timeout: SCRIPT_TIMEOUT_MS,
    killSignal: "SIGKILL",
    reject: false,
  });
  const lines = readFileSync(outcomePath, "utf8").split("\n").filter(Boolean);
  const records = lines.map((line) => JSON.parse(line));
  return {
    outcomes: new Map(records.map(({ label, index, outcome }) => [`${label}/${index}`, outcome])),
    scriptError: failed ? `${shortMessage}\n${stderr}` : undefined,
  };
}

function renderScript(projects, format) {
  const renderImport = (names, specifier) =>
    format === "mjs" ? `import { ${names} } from ${specifier};` : `const { ${names} } = require(${specifier});`;
  const steps = [
    "await using client0 = await connect(process.argv[2]);",
    "await using client1 = await connect(process.argv[2]);",
    ...projects.map((project) => project.steps),
  ].join("\n");
  return [
    renderImport("connect, TsworkerError", '"tsworker"'),
    renderImport("createRecorder", RECORDER_PATH),
    "const { recordCall, waitForOutcomes } = createRecorder(process.argv[3], TsworkerError);",
    ...projects.map((project) => project.declarations),
    format === "mjs" ? steps : `async function main() {\n${steps}\n}\nmain();`,
  ].join("\n");
}
