import t from "tap";
import { queueShrinksTo } from "../../support/batch.ts";
import { testPipelines } from "../../support/pipelines.ts";

await testPipelines(t, "slurm");
await t.test("they leave no job behind", () => queueShrinksTo(0));
