// Above the sizes at which an implementation may sample a value, share it between tasks or send it separately.
const LARGE_ROW_COUNTS = [300, 2000];

/**
 * Picks a data structure. `create(value)` is its initializer, `read(path)` is an integer that depends on its content,
 * and each of `writes` is an expression that mutates it. The first write stores its value where `read` finds it.
 */
export function createShape(project, file, { mustBeObject = false } = {}) {
  const { random } = project;
  const isLarge = random.drawBoolean(0.3);
  const rowCount = isLarge ? random.pickItem(LARGE_ROW_COUNTS) : 3;
  const rowIndex = random.pickItem([0, rowCount - 1, random.drawInteger(0, rowCount - 1)]);
  const createRows = (row) => `Array.from({ length: ${rowCount} }, (_, index) => ${row})`;
  const sumRows = (rows, term) => `${rows}.reduce((sum, row) => sum + ${term}, 0)`;
  const createFieldShape = (create, field, ...otherWrites) => ({
    create,
    read: (path) => `${path}${field}`,
    writes: [(path, value) => `${path}${field} = ${value}`, ...otherWrites],
  });
  const declareClass = (body) => file.declareBinding("Model", (name) => `class ${name} { ${body} }`).name;

  const collections = {
    array: () => ({
      create: (value) => createRows(`index + ${value}`),
      read: (path) => sumRows(path, "row"),
      writes: [(path, value) => `${path}[${rowIndex}] = ${value}`, (path, value) => `${path}.push(${value})`],
    }),
    "typed array": () => ({
      create: (value) => `new Float64Array(${rowCount * 8}).fill(${value})`,
      read: (path) => sumRows(path, "row"),
      writes: [(path, value) => `${path}[${rowIndex}] = ${value}`, (path, value) => `${path}.fill(${value})`],
    }),
    table: () => ({
      create: (value) => createRows(`({ id: index, count: ${value} })`),
      read: (path) => sumRows(path, "row.count"),
      writes: [
        (path, value) => `${path}[${rowIndex}].count = ${value}`,
        (path, value) => `${path}.push({ id: -1, count: ${value} })`,
      ],
    }),
    Map: () => ({
      create: (value) => `new Map(${createRows(`[index, { count: ${value} }]`)})`,
      read: (path) => sumRows(`${path}.values()`, "row.count"),
      writes: [
        (path, value) => `${path}.get(${rowIndex}).count = ${value}`,
        (path, value) => `${path}.set("added", { count: ${value} })`,
        (path) => `${path}.delete("added")`,
      ],
      incrementAll: (path) => `for (const [, row] of ${path}) row.count++;`,
    }),
    Set: () => ({
      create: (value) => `new Set(${createRows(`index + ${value}`)})`,
      read: (path) => sumRows(`[...${path}]`, "row"),
      writes: [(path, value) => `${path}.add(${value} + 5000)`, (path) => `${path}.clear()`],
    }),
  };
  const records = {
    config: () => createFieldShape((value) => `{ steps: ${value}, label: "run" }`, ".steps"),
    "nested settings": () =>
      createFieldShape(
        (value) => `{ solver: { limits: [{ max: ${value} }] } }`,
        ".solver.limits[0].max",
        (path, value) => `${path}.solver = { limits: [{ max: ${value} }] }`,
        (path, value) => `Object.assign(${path}.solver.limits[0], { max: ${value} })`,
      ),
    "optional property": () => ({
      create: (value) => `{ fallback: ${value} }`,
      read: (path) => `(${path}.override ?? ${path}.fallback)`,
      writes: [(path, value) => `${path}.override = ${value}`, (path) => `delete ${path}.override`],
    }),
    Date: () => ({
      create: (value) => `new Date(${value})`,
      read: (path) => `${path}.getTime()`,
      writes: [(path, value) => `${path}.setTime(${value})`],
    }),
    "function registry": () => ({
      create: (value) => `{ transform: (input) => input + ${value} }`,
      read: (path) => `${path}.transform(2)`,
      writes: [(path, value) => `${path}.transform = (input) => input * ${value}`],
    }),
    instance: () => {
      const field = random.pickItem(["level", "#level"]);
      const className = declareClass(
        `${field}; constructor(level) { this.${field} = level; } ` +
          `getLevel() { return this.${field}; } setLevel(level) { this.${field} = level; }`,
      );
      return {
        kind: field === "level" ? "instance" : "instance with #private field",
        create: (value) => `new ${className}(${value})`,
        read: (path) => `${path}.getLevel()`,
        writes: [(path, value) => `${path}.setLevel(${value})`],
        isLocalToFile: true,
      };
    },
  };

  if (!mustBeObject && random.drawBoolean(0.25))
    return { kind: "primitive", isPrimitive: true, create: (value) => `${value}`, read: (path) => path, writes: [] };
  const [kind, create] = random.pickEntry(isLarge ? collections : { ...collections, ...records });
  return { kind: isLarge ? `large ${kind}` : kind, ...create() };
}
