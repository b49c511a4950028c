import "./refuse-bundling.ts";
import { provideModule, trackEnvironmentWrites } from "@tsworker/client";
import { PUBLIC_API } from "@tsworker/serialization";
import * as api from "./api.ts";

export * from "./api.ts";

provideModule(PUBLIC_API, api);
// On import, so that a reference to `process.env` that the script takes later is a reference to the proxy.
trackEnvironmentWrites();
