import { serveDashboard } from "@tsworker/dashboard";
import { runCoordinatorProcess } from "@tsworker/jobqueue";

runCoordinatorProcess(serveDashboard);
