import { provideModule } from "@tsworker/client";
import { PUBLIC_API } from "@tsworker/serialization";
import { threadHandlers } from "@tsworker/worker";
import * as api from "../api.ts";

// A task that imports this package gets the copy that is running it.
provideModule(PUBLIC_API, api);

export const { start, live, runBatch, receive } = threadHandlers;

/** Piscina loads the default export when a thread starts. */
export default start;
