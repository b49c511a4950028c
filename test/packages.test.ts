import assert from "node:assert/strict";
import { join } from "node:path";
import t from "tap";
import { project, start, writeFiles } from "./support/processes.ts";
import { ROOT } from "./support/setup.ts";

const createManifest = (name, fields = {}) => JSON.stringify({ name, version: "1.0.0", main: "index.js", ...fields });

/** Each keeps its settings as a well-known package does, beside a cache and counters. */
const PACKAGES = {
  "node_modules/money/package.json": createManifest("money", { type: "module" }),
  "node_modules/money/index.js": `
    let currency = "USD";
    const formatted = new Map();
    const messages = [];
    let total = 0;
    export class Money {
      static digits = 2;
      static rounding = "down";
      static set(options) { for (const key in options) this[key] = options[key]; return this; }
      constructor(amount) { this.amount = amount; }
      format() { return this.amount.toFixed(Money.digits) + " " + currency; }
    }
    export const Settings = { get currency() { return currency; }, set currency(value) { currency = value; } };
    export const logger = { info(message) { messages.push(message); total++; } };
    export function prepare(amount) { if (!formatted.has(amount)) formatted.set(amount, String(amount)); total += 1; }
    let input = "";
    const parse = () => input.length;
    export function validate(text) { input = text; parse(); }
    class Tax { #rate = 0; rate(value) { this.#rate = value; } apply(amount) { return amount + this.#rate; } }
    export const tax = new Tax();
    export const taxRate = tax.rate.bind(tax);
    export function forEach(items, callback) { total = total + items.length; for (const item of items) callback(item); }
    export function set(target, key, value) { total++; target[key] = value; return target; }`,
  "node_modules/dates/package.json": createManifest("dates"),
  "node_modules/dates/index.js": `
    let current = "en";
    const locales = { en: "January" };
    function Day() {}
    Day.prototype.month = function () { return locales[current]; };
    const dates = (module.exports = () => new Day());
    dates.locale = function (name, month) { if (month) locales[name] = month; else if (locales[name]) current = name; };
    dates.extend = function (plugin) { plugin(Day, dates); return dates; };`,
  "node_modules/dates/de.js": `require("dates").locale("de", "Januar");`,
  "node_modules/dates/shout.js": `module.exports = (Day) => { Day.prototype.shout = function () { return this.month().toUpperCase(); }; };`,
  "node_modules/invoice/package.json": createManifest("invoice", { type: "module", dependencies: { money: "1" } }),
  "node_modules/invoice/index.js": `import { Money } from "money"; export const formatTotal = () => new Money(1).format();`,
};

/** Runs `body` in a script with one thread. `record(future)` adds its value, or its error's code and message, to the result. */
async function runScript(
  t,
  { imports, body, files = {}, entry = "main.mjs", directory = project(t, { ...PACKAGES, ...files }) },
) {
  const isCommonJs = entry.endsWith(".cjs");
  const source = `
    ${isCommonJs ? 'const { LocalCluster, currentTask } = require("tsworker");' : 'import { LocalCluster, currentTask } from "tsworker";'}
    ${imports}
    async function main() {
      await using cluster = new LocalCluster({ cores: 1 });
      const client = await cluster.client();
      const outcomes = [];
      const record = async (future) => outcomes.push(await future.catch(({ code, message }) => code + ": " + message));
      ${body}
      console.log(JSON.stringify(outcomes));
    }
    main();`;
  writeFiles(directory, { [entry]: source });
  const args = entry.endsWith("ts") ? [join(ROOT, "node_modules/tsx/dist/cli.mjs"), entry] : [entry];
  const { code, stdout, stderr } = await start(t, process.execPath, args, { cwd: directory }).ended;
  assert.equal(code, 0, stderr);
  return { outcomes: JSON.parse(stdout), stderr, directory };
}

function assertOutcomes({ outcomes }, expected) {
  const matched = outcomes.map((outcome, index) => (expected[index]?.test?.(outcome) ? expected[index] : outcome));
  assert.deepEqual(matched, expected);
}

const rejects = (packageName, statement) =>
  new RegExp(`^CAPTURE_CHANGED: .*package ${packageName} with .*\`${RegExp.escape(statement)}.*client\\.setup`);

const ESM_IMPORTS = `
  import { Money, Settings, tax, taxRate, validate, logger, prepare, forEach, set } from "money";
  import dates from "dates";
  import shout from "dates/shout.js";
  import "dates/de.js";`;
const COMMONJS_IMPORTS = `
  const { Money, Settings, tax, taxRate } = require("money");
  const dates = require("dates");
  const shout = require("dates/shout.js");
  require("dates/de.js");`;

for (const entry of ["main.mjs", "main.cjs", "main.cts"]) {
  await t.test(`a configured package fails its tasks until setup repeats the statement, in ${entry}`, async (t) => {
    const cases = [
      ["money", "Money.digits", " = 3", "new Money(1).format()", "1.000 USD"],
      ["money", "Money.set(", '{ rounding: "up" })', "Money.rounding", "up"],
      ["money", "Settings.currency", ' = "EUR"', "new Money(1).format()", "1.000 EUR"],
      ["money", "taxRate(", "5)", "tax.apply(1)", 6],
      ["dates", "dates.locale(", '"de")', "dates().month()", "Januar"],
      ["dates", "dates.extend(", "shout)", "dates().shout()", "JANUAR"],
    ];
    const steps = cases.map(
      ([, head, tail, expression]) => `
        ${head}${tail};
        await record(client.submit(() => ${expression}));
        await record(client.submit(() => "unrelated"));
        client.setup(() => { ${head}${tail}; });
        await record(client.submit(() => ${expression}));`,
    );
    const imports = entry === "main.cjs" ? COMMONJS_IMPORTS : ESM_IMPORTS;
    assertOutcomes(
      await runScript(t, { entry, imports, body: steps.join("") }),
      cases.flatMap(([packageName, head, , , value]) => [rejects(packageName, head), "unrelated", value]),
    );
  });
}

await t.test("a task reaches a package through modules, dependencies, arguments and subtasks", async (t) => {
  const files = {
    "money.mjs": `import { Money } from "money"; export { Money as Amount }; export const setDigits = (digits) => { Money.set({ digits }); };`,
    "report.mjs": `import { Amount } from "./money.mjs"; export const report = () => new Amount(1).format();`,
    "late.mjs": `import { Amount } from "./money.mjs"; Amount.rounding = "up";`,
  };
  const imports = `
    import { formatTotal } from "invoice";
    import { Amount, setDigits } from "./money.mjs";
    import { report } from "./report.mjs";`;
  const body = `
    const format = (amount) => amount.format();
    const recordAll = async () => {
      await record(client.submit(report));
      await record(client.submit(formatTotal));
      await record(client.submit(format, new Amount(1)));
      await record(client.submit(format, client.scatter(new Amount(1))));
      await record(Array.fromAsync(client.stream(format, [new Amount(1)])).then(String));
      await record(client.reduce(format, [new Amount(1)], (left) => left));
      await record(client.submit(() => currentTask().client.submit(report)));
    };
    await recordAll();
    setDigits(1);
    await recordAll();
    client.setup(() => setDigits(1));
    await recordAll();
    await import("./late.mjs");
    await record(client.submit(report));`;
  const expected = ["1.00 USD", rejects("money", "Money.set({ digits })"), "1.0 USD"];
  assertOutcomes(await runScript(t, { files, imports, body }), [
    ...expected.flatMap((outcome) => Array(7).fill(outcome)),
    rejects("money", 'Amount.rounding = "up"'),
  ]);
});

await t.test("ordinary use, a module's own configuration and a setup's own are accepted", async (t) => {
  const files = {
    "model.mjs": `import { Money } from "money"; Money.digits = 4; export const format = () => new Money(1).format();`,
  };
  const body = `
    const usePackage = () => {
      logger.info("message");
      prepare(Math.random());
      validate(String(Math.random()));
      forEach([1, 2], () => {});
      set({}, "key", 1);
      return dates().month();
    };
    usePackage();
    await record(client.submit(async () => (await import("./model.mjs")).format()));
    for (const future of client.map(usePackage, [1, 2])) await record(future);
    client.setup(() => { Money.digits = 1; });
    await record(client.submit(format));`;
  const imports = `${ESM_IMPORTS} import { format } from "./model.mjs";`;
  const result = await runScript(t, { files, imports, body });
  assertOutcomes(result, ["1.0000 USD", "January", "January", "1.0 USD"]);
});

await t.test("under tsx, a CommonJS module's own configuration is accepted", async (t) => {
  const files = {
    "model.cts": `import dates from "dates"; dates.locale("fr", "janvier"); dates.locale("fr"); export const getMonth = () => dates().month();`,
  };
  const imports = `import { getMonth } from "./model.cts";`;
  const body = "await record(client.submit(getMonth));";
  assertOutcomes(await runScript(t, { entry: "main.cts", files, imports, body }), ["janvier"]);
});

await t.test("setup may come first, and a change between two top-level submits is noticed", async (t) => {
  const files = {
    "model.mjs": `import { Money } from "money"; Money.digits = 4; export const format = () => new Money(1).format();`,
  };
  const imports = `
    ${ESM_IMPORTS}
    import { format } from "./model.mjs";
    await using cluster = new LocalCluster({ cores: 1 });
    const client = await cluster.client();
    client.setup(() => { Money.digits = 1; });
    await client.submit(() => "runs the setup before model.mjs is loaded");
    Money.digits = 1;
    const futures = [client.submit(format), client.submit(format)];
    Money.digits = 2;
    futures.push(client.submit(format));
    await Promise.allSettled(futures);`;
  const result = await runScript(t, { files, imports, body: "for (const future of futures) await record(future);" });
  assertOutcomes(result, ["1.0 USD", "1.0 USD", rejects("money", "Money.digits = 2")]);
});

await t.test("what a task configures fails a later task, unless that one configures it too", async (t) => {
  const body = `
    const formatWith = (digits) => { Money.digits = digits; return new Money(1).format(); };
    const format = () => new Money(1).format();
    for (const future of client.map(formatWith, [0, 1])) await record(future);
    await record(client.submit(format));
    await record(client.submit(() => { Money.digits = 3; return new Money(1).format(); }));
    client.setup(() => { Money.digits = 3; });
    await record(client.submit(format));`;
  assertOutcomes(await runScript(t, { imports: ESM_IMPORTS, body }), [
    "1 USD",
    "1.0 USD",
    /^CAPTURE_CHANGED: An earlier task .* package money with `Money.digits = digits`.*client\.setup/,
    "1.000 USD",
    "1.000 USD",
  ]);
});

await t.test("the configuration is part of a checkpoint key", async (t) => {
  const body = (digits) => `
    const format = () => (console.error("ran"), new Money(1).format());
    await record(client.with({ checkpoint: "saved" }).submit(format));
    Money.digits = ${digits};
    await record(client.with({ checkpoint: "saved", name: "second" }).submit(() => new Money(1).format()));`;
  const first = await runScript(t, { imports: ESM_IMPORTS, body: body(2) });
  assertOutcomes(first, ["1.00 USD", "1.00 USD"]);
  const second = await runScript(t, { imports: ESM_IMPORTS, body: `\n${body(3)}`, directory: first.directory });
  assertOutcomes(second, ["1.00 USD", rejects("money", "Money.digits = 3")]);
  assert.deepEqual(
    [first, second].map(({ stderr }) => stderr.includes("ran\n")),
    [true, false],
  );
});

await t.test("a worker runs no other version of a package than the script loaded", async (t) => {
  const files = {};
  for (const name of ["early", "inner", "lazy", "same"]) {
    files[`node_modules/${name}/package.json`] = createManifest(name);
    files[`node_modules/${name}/index.js`] = `exports.getVersion = () => 1;`;
  }
  files["node_modules/outer/package.json"] = createManifest("outer", { dependencies: { inner: "*" } });
  files["node_modules/outer/index.js"] = `exports.inner = require("inner");`;
  files["other.mjs"] = `
    import { connect } from "tsworker";
    import inner from "inner";
    await using client = await connect(process.argv[2]);
    console.log(await client.submit(() => inner.getVersion()).catch(({ code, message }) => code + ": " + message));`;
  const imports = `
    import { execFile } from "node:child_process";
    import { writeFileSync } from "node:fs";
    import { promisify } from "node:util";
    import early from "early";
    import outer from "outer";
    import same from "same";
    import lazy from "lazy";`;
  const body = `
    const install = (name, version) => {
      writeFileSync("node_modules/" + name + "/package.json", JSON.stringify({ name, version: version + ".0.0" }));
      writeFileSync("node_modules/" + name + "/index.js", "exports.getVersion = () => " + version + ";");
    };
    install("early", 2);
    await record(client.submit(() => early.getVersion()));
    install("same", 1);
    await record(client.submit(() => same.getVersion()));
    const importLazily = async (isNeeded) => isNeeded && (await import("lazy")).getVersion();
    await record(client.submit(importLazily, false));
    install("lazy", 2);
    await record(client.submit(importLazily, true));
    await record(client.submit(() => outer.inner.getVersion()));
    install("inner", 2);
    await record(promisify(execFile)(process.execPath, ["other.mjs", cluster.connectionFile]).then(({ stdout }) => stdout));`;
  assertOutcomes(await runScript(t, { files, imports, body }), [
    /^CAPTURE_CHANGED: The package early was reinstalled after the script loaded it/,
    1,
    false,
    /^CAPTURE_CHANGED: The script loaded lazy@1.0.0, but the worker on .* finds lazy@2.0.0/,
    1,
    /^2\n|^CAPTURE_CHANGED: The script loaded inner@2.0.0, but this worker has already loaded inner@1.0.0/,
  ]);
});

await t.test("a package that is configured through an alias fails its tasks until setup repeats that", async (t) => {
  const cases = [
    ["const libraries = Object.freeze({ money: { Money } });", "libraries.money.Money"],
    ["const spread = { ...{ list: [Money] } };", "spread.list[0]"],
    ["const late = {}; late.money = Money;", "late.money"],
    ["const getMoney = () => Money;", "getMoney()"],
    ["for (const item of [Money])", "item"],
    ["function choose({ money }) {", "money", "} choose({ money: Money });"],
  ];
  const steps = cases.map(
    ([prefix, alias, suffix = ""], index) => `
      ${prefix} ${alias}.option${index} = ${index}; ${suffix}
      await record(client.submit(() => Money.option${index}));
      client.setup(() => { Money.option${index} = ${index}; });
      await record(client.submit(() => Money.option${index}));`,
  );
  assertOutcomes(
    await runScript(t, { imports: `import { Money } from "money";`, body: steps.join("") }),
    cases.flatMap(([, alias], index) => [rejects("money", `${alias}.option${index}`), index]),
  );
});

for (const [entry, statement] of [
  ["main.mjs", "await import(`dates/${process.env.UNSET_LOCALE ?? 'de'}.js`);"],
  ["main.mjs", `await Promise.all(["dates/de.js"].map((specifier) => import(specifier)));`],
  ["main.cjs", `for (const locale of ["de"]) require("dates/" + locale);`],
]) {
  await t.test(`a task sees the effect of ${statement}`, async (t) => {
    const result = await runScript(t, {
      entry,
      imports: entry === "main.cjs" ? `const dates = require("dates");` : `import dates from "dates";`,
      body: `${statement} await record(client.submit(() => { dates.locale("de"); return dates().month(); }));`,
    });
    assertOutcomes(result, ["Januar"]);
  });
}

await t.test("a variable that a package's callback reads must be as current as the callback", async (t) => {
  const result = await runScript(t, {
    files: {
      "node_modules/clock/package.json": createManifest("clock", { type: "module" }),
      "node_modules/clock/index.js": `export const clock = { now: () => -1 };`,
    },
    imports: `import { clock } from "clock";
      let time = 0;
      const offset = { hours: 0 };
      clock.now = () => time + offset.hours;`,
    body: `
      for (const change of [() => undefined, () => (time = 5), () => (offset.hours = 2)]) {
        change();
        await record(client.submit(() => clock.now()));
        client.setup(() => { clock.now = () => time + offset.hours; });
        await record(client.submit(() => clock.now()));
      }`,
  });
  const rejected = rejects("clock", "clock.now");
  assertOutcomes(result, [rejected, 0, rejected, 5, rejected, 7]);
});
