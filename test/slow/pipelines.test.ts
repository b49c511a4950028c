import t from "tap";
import { testPipelines } from "../support/pipelines.ts";

await testPipelines(t, "local");
