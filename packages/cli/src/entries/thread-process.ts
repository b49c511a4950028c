import { runThreadProcess } from "@tsworker/worker";

runThreadProcess();
