import assert from "node:assert/strict";
import { script } from "./processes.ts";

const PRELUDE = `import assert from "node:assert/strict";
import { threadLocal } from "tsworker";
await using cluster = new LocalCluster({ cores: 1 });
const client = await cluster.client();
const assertSameAsLocal = async (fn, ...args) => assert.deepEqual(await client.submit(fn, ...args), await fn(...args));
const assertRejected = (code, fn, ...args) => assert.rejects(async () => client.submit(fn, ...args), { code });
`;

/**
 * Runs `source` as the script of a project with `files`, on a one-thread cluster, and requires it to finish.
 * It has `client`, `assert`, `assertSameAsLocal(fn, ...args)` and `assertRejected(code, fn, ...args)` in scope.
 */
export async function runComparisonScript(t, files, source) {
  const { code, stdout, stderr } = await script(t, `${PRELUDE}${source}\nconsole.log("finished");`, { files }).ended;
  assert.equal(code, 0, stderr);
  assert.match(stdout, /finished\n$/);
}
