// Content is only ever added as nodes and text, so nothing that a user wrote is read as markup.

export type Content = Node | string | false | undefined;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Content[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== false && child !== undefined));
  return node;
}

export function section(id: string, title: string, note: Content, ...children: Content[]): HTMLElement {
  const heading = element("header", "", element("h2", "", title), note && element("span", "note", note));
  return Object.assign(element("section", "", heading, ...children), { id });
}

export function masthead(title: string, ...details: Content[]): HTMLElement {
  return element("header", "masthead", element("h1", "", "tsworker ", element("span", "", title)), ...details);
}

export function tile(label: string, value: string, note?: string, isAlarming = false): HTMLElement {
  const parts = [element("span", "label", label), element("strong", "", value), note && element("span", "note", note)];
  return element("div", isAlarming ? "tile alarming" : "tile", ...parts);
}

export function nothing(text: string): HTMLElement {
  return element("p", "nothing", text);
}

/** A heading, what to show for a row, and a class such as "number" or "wide". */
export type Column<Row> = [heading: string, cell: (row: Row) => Content, className?: string];

export function table<Row>(rows: Row[], columns: Column<Row>[], ifEmpty: string): HTMLElement {
  if (rows.length === 0) return nothing(ifEmpty);
  const head = element("tr", "", ...columns.map(([heading, , className = ""]) => element("th", className, heading)));
  const lines = rows.map((row) =>
    element("tr", "", ...columns.map(([, cell, className = ""]) => element("td", className, cell(row)))),
  );
  return element("div", "scroll", element("table", "", element("thead", "", head), element("tbody", "", ...lines)));
}

/** Parts of a whole side by side, each with its colour. */
export function meter(whole: number, ...parts: [amount: number, colour: string][]): HTMLElement {
  const pieces = parts.map(([amount, colour]) => {
    const piece = element("span", "");
    piece.style.width = `${whole > 0 ? Math.min(100, (100 * amount) / whole) : 0}%`;
    piece.style.background = colour;
    return piece;
  });
  return element("div", "meter", ...pieces);
}

export function swatch(colour: string, text: string): HTMLElement {
  const dot = element("span", "dot");
  dot.style.background = colour;
  return Object.assign(element("span", "swatch", dot, text), { title: text });
}

export function badge(state: string): HTMLElement {
  return element("span", `badge ${state.replace(" ", "-")}`, state);
}

export function failure(title: string, note: string, stack: string): HTMLElement {
  const parts = [
    element("strong", "", title),
    element("span", "note", note),
    stack !== "" && element("pre", "", stack),
  ];
  return element("div", "failure", ...parts);
}

/** Makes `shown` like `wanted` in place, so that scrolling, focus, selected text and a click in progress all survive. */
export function update(shown: ChildNode, wanted: ChildNode): void {
  if (shown.isEqualNode(wanted)) return;
  if (!(shown instanceof HTMLElement && wanted instanceof HTMLElement) || shown.tagName !== wanted.tagName)
    return shown.replaceWith(wanted);
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  // The page's policy forbids the style attribute, but not the property.
  for (const { name, value } of wanted.attributes)
    if (name === "style") shown.style.cssText = value;
    else shown.setAttribute(name, value);
  const [old, next] = [[...shown.childNodes], [...wanted.childNodes]];
  old.forEach((child, at) => (next[at] ? update(child, next[at]) : child.remove()));
  shown.append(...next.slice(old.length));
}
