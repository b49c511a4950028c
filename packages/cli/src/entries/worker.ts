import { runWorkerProcess } from "@tsworker/worker";

void runWorkerProcess();
