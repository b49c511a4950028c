import t from "tap";
import { checkInstalled, install, snapshot } from "../support/install.ts";

t.test("installed from a git URL, the example runs from ESM and CommonJS", async (t) => {
  await checkInstalled(await install(t, `git+file://${await snapshot(t)}`));
});
