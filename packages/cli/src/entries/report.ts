import { parentPort, workerData } from "node:worker_threads";
import { writeOrderedReport } from "@tsworker/dashboard";
import { faultOf, type ReportOrder } from "@tsworker/protocol";

writeOrderedReport(workerData as ReportOrder).catch((error: unknown) => parentPort!.postMessage(faultOf(error)));
