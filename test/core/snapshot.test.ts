import assert from "node:assert/strict";
import vm from "node:vm";
import t from "tap";
import { takeSnapshot } from "../support/take-snapshot.ts";

const CLASSES = `({
  Day: class {
    weekData = null;
    namesCache = { long: {} };
    schema = { get shape() { return Object.defineProperty(this, "shape", { value: {} }).shape; } };
    get weekday() { return (this.weekData ??= { weekday: 7 }).weekday; }
    get text() { return (this.cachedText ??= "Sunday"); }
    get name() { return (this.namesCache.long.en ??= "Sunday"); }
  },
  Collection: class {
    list = [];
    dictionary = {};
    row = { result: null };
  },
  Generator: class {
    spare = null;
    #state = 1;
    next() { this.spare = 1; return this.#state++; }
  },
})`;
const packageClasses = vm.runInThisContext(CLASSES, { filename: "/project/node_modules/library/index.js" });
const userClasses = vm.runInThisContext(CLASSES, { filename: "/project/classes.js" });

function findChange(value, use) {
  const snapshot = takeSnapshot(value, 0);
  use(value);
  return snapshot.findChange();
}

t.test("a package's object that caches a field when it is read is dirty, but no error", async () => {
  for (const read of [(day) => day.weekday, (day) => day.text, (day) => day.name, (day) => day.schema.shape]) {
    assert.deepEqual(findChange(new packageClasses.Day(), read), { name: undefined }, String(read));
    assert.equal(findChange(new userClasses.Day(), read).name, "data", String(read));
  }
});

t.test("a real write to a package's object names the variable", async () => {
  const { Day, Collection, Generator } = packageClasses;
  const cases = [
    [new Collection(), (collection) => collection.list.push(1)],
    [new Collection(), (collection) => (collection.dictionary.key = 1)],
    [new Collection(), (collection) => (collection.row.result = 1)],
    [new Generator(), (generator) => generator.next()],
    [[new Day(), { count: 0 }], ([day, row]) => (row.count = day.weekday)],
  ];
  for (const [value, write] of cases) assert.equal(findChange(value, write).name, "data", String(write));
});

t.test("a snapshot calls no getter, and ignores what a URL caches", async () => {
  const value = {
    url: new URL("http://localhost/?a=1"),
    get broken() {
      throw new Error("The getter was called.");
    },
  };
  assert.equal(
    findChange(value, ({ url }) => url.searchParams.get("a")),
    undefined,
  );
});
