import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

const PAGES = join(import.meta.dirname, "pages");

/** One self-contained document. Its script builds the content from `data`, and its policy lets no other script run. */
export async function renderPage(name: "report" | "live", data: unknown = null): Promise<string> {
  const read = (file: string): Promise<string> => readFile(join(PAGES, file), "utf8");
  const [script, style] = await Promise.all([read(`${name}.js`), read("style.css")]);
  const hashOf = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  const connect = name === "live" ? "'self'" : "'none'";
  const policy = `default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; img-src data:; connect-src ${connect}`;
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>tsworker</title>
<link rel="icon" href="data:,">
<style>${style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">${JSON.stringify(data).replaceAll("<", "\\u003c")}</script>
<script>${script}</script>
</html>
`;
}
