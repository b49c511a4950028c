/** A generated file. It derives its imports and exports from the bindings that its code refers to. */
export class SourceFile {
  #project;
  #imports = new Set();
  #statements = [];
  #exports = new Set();
  #references = new Map();
  #barrel;

  /** A file refers only to files of a lower `rank`, which keeps the import graph acyclic. */
  constructor(project, { baseName, format, rank, isScript = false }) {
    this.#project = project;
    Object.assign(this, { fileName: `${baseName}.${format}`, format, rank, isScript });
  }

  addStatement(code) {
    this.#statements.push({ code });
  }

  /** Adds the declaration `renderCode(name)`, and returns its binding. */
  declareBinding(prefix, renderCode, { isReassigned = false } = {}) {
    const name = this.#project.createName(prefix, this);
    this.#statements.push({ name, code: renderCode(name), hasExportKeyword: this.#project.random.drawBoolean(0.7) });
    return { file: this, name, isReassigned };
  }

  declareConstant(prefix, initializer) {
    return this.declareBinding(prefix, (name) => `const ${name} = ${initializer};`);
  }

  declareVariable(prefix, initializer) {
    return this.declareBinding(prefix, (name) => `let ${name} = ${initializer};`, { isReassigned: true });
  }

  /** The CommonJS counterpart of `export let`. */
  declareExportsProperty(prefix, initializer) {
    const name = this.#project.createName(prefix, this);
    this.addStatement(`exports.${name} = ${initializer};`);
    this.hasExportsProperty = true;
    return { file: this, name, isReassigned: true, isExportsProperty: true };
  }

  importForEffect(file) {
    if (file === this) return;
    const specifier = this.#getSpecifier(file);
    this.#imports.add(this.format === "mjs" ? `import ${specifier};` : `require(${specifier});`);
  }

  /** An expression for `binding` that is valid in this file. */
  getReference(binding) {
    if (binding.file === this) return binding.isExportsProperty ? `exports.${binding.name}` : binding.name;
    if (!this.#references.has(binding)) this.#references.set(binding, this.#importBinding(binding));
    return this.#references.get(binding);
  }

  #importBinding({ file, name, isReassigned, isExportsProperty }) {
    const { random } = this.#project;
    if (!isExportsProperty) file.#exports.add(name);
    const specifier = this.#getSpecifier(random.drawBoolean(0.2) ? file.#getBarrel() : file);
    // Only an import between two ES modules is a live binding.
    const needsNamespace = isReassigned && (this.format === "cjs" || file.format === "cjs");
    if (needsNamespace || random.drawBoolean(0.25)) {
      const namespace = this.#project.createName("namespace", this);
      if (this.format === "cjs") this.#imports.add(`const ${namespace} = require(${specifier});`);
      else this.#imports.add(`import ${file.format === "mjs" ? "* as " : ""}${namespace} from ${specifier};`);
      return `${namespace}.${name}`;
    }
    const needsAlias = this.isScript && !this.#project.hasUniqueNames;
    const localName = needsAlias || random.drawBoolean(0.1) ? this.#project.createName(`${name}As`, this) : name;
    const clause = localName === name ? name : `${name}${this.format === "mjs" ? " as" : ":"} ${localName}`;
    this.#imports.add(
      this.format === "mjs"
        ? `import { ${clause} } from ${specifier};`
        : `const { ${clause} } = require(${specifier});`,
    );
    return localName;
  }

  #getBarrel() {
    if (this.#barrel) return this.#barrel;
    this.#barrel = this.#project.createFile("barrel", this.rank, this.format);
    const specifier = this.#barrel.#getSpecifier(this);
    this.#barrel.addStatement(
      this.format === "mjs" ? `export * from ${specifier};` : `module.exports = require(${specifier});`,
    );
    return this.#barrel;
  }

  #getSpecifier(file) {
    return `"./${this.isScript ? `${this.#project.directoryName}/` : ""}${file.fileName}"`;
  }

  renderSource() {
    const lines = [...this.#imports];
    const listedNames = new Set(this.#exports);
    for (const { name, code, hasExportKeyword } of this.#statements)
      lines.push(this.format === "mjs" && hasExportKeyword && listedNames.delete(name) ? `export ${code}` : code);
    const names = [...listedNames];
    if (this.hasExportsProperty) lines.push(...names.map((name) => `exports.${name} = ${name};`));
    else if (names.length > 0)
      lines.push(`${this.format === "mjs" ? "export" : "module.exports ="} { ${names.join(", ")} };`);
    return lines.join("\n");
  }
}
