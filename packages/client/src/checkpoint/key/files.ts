import { createHash } from "node:crypto";
import { createReadStream, type BigIntStats } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { invalidOption, messageOf } from "@tsworker/protocol";
import { LRUCache } from "lru-cache";
import { digestOf } from "../tree.ts";

/** A file system's clock may tick this slowly, so a younger file could change again and keep its times. */
const SETTLED_AFTER_MS = 2000;

const DIGESTS_KEPT = 100_000;

/** One of a task's `inputs` or `outputs`. Only the name that was `given` is part of its key. */
export interface TaskPath {
  given: string;
  path: string;
}

interface File {
  name: string;
  digest: string;
  modifiedNs: bigint;
  /** Differs after any write, even one that is undone. */
  stamp: string;
}

interface Found {
  files: File[];
  /** Any other shows in the names of its files. */
  emptyFolders: string[];
}

/** A file, or the files in a folder, at one moment. */
export class Survey {
  readonly digest: string;
  readonly stamp: string;
  private readonly files: File[];
  private history: { marks: Set<string>; latest: string } | undefined;

  constructor({ files, emptyFolders }: Found) {
    this.files = files;
    this.digest = digestOf([...files.map(({ name, digest }) => [name, digest]), ...emptyFolders]);
    this.stamp = digestOf([this.digest, files.map(({ stamp }) => stamp)]);
  }

  /** Stands for these files in a later survey, to which other tasks may have added newer ones. */
  get mark(): string {
    return this.marks().latest;
  }

  includes(mark: unknown): boolean {
    return this.marks().marks.has(mark as string);
  }

  private marks(): NonNullable<Survey["history"]> {
    if (this.history) return this.history;
    let latest = "";
    const marks = new Set([latest]);
    for (const { name, digest } of this.files.toSorted((a, b) => Number(a.modifiedNs - b.modifiedNs)))
      marks.add((latest = digestOf([latest, name, digest])));
    return (this.history = { marks, latest });
  }
}

const digests = new LRUCache<string, string>({ max: DIGESTS_KEPT });
const queued = new Map<string, Promise<Survey | undefined>>();
let queueEnd: Promise<unknown> = Promise.resolve();

/** Undefined where there is nothing. Surveys take turns, and all who ask before one has begun share it. */
export function survey({ given, path }: TaskPath, option: "inputs" | "outputs"): Promise<Survey | undefined> {
  let next = queued.get(path);
  if (next) return next;
  next = queueEnd.then(async () => {
    queued.delete(path);
    const found: Found = { files: [], emptyFolders: [] };
    try {
      return (await collect(path, "", found, new Set())) ? new Survey(found) : undefined;
    } catch (error) {
      throw invalidOption(`path in ${option}`, given, messageOf(error));
    }
  });
  queued.set(path, next);
  queueEnd = next.catch(() => undefined);
  return next;
}

/** Returns whether the path exists. `folders` are those met so far, since links may lead back to one. */
async function collect(path: string, name: string, found: Found, folders: Set<string>): Promise<boolean> {
  try {
    const stats = await stat(path, { bigint: true });
    const id = `${stats.dev} ${stats.ino}`;
    if (stats.isFile()) found.files.push({ name, ...(await readFile(path, id, stats)) });
    else if (stats.isDirectory() && !folders.has(id)) {
      folders.add(id);
      const entries = (await readdir(path)).sort();
      if (entries.length === 0 && name) found.emptyFolders.push(name);
      for (const entry of entries) await collect(join(path, entry), `${name}/${entry}`, found, folders);
    }
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return false;
    throw error;
  }
}

async function readFile(path: string, id: string, stats: BigIntStats): Promise<Omit<File, "name">> {
  const stamp = `${id} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}`;
  let digest = digests.get(stamp);
  if (digest === undefined) {
    const isSettled = Date.now() - Number(stats.ctimeMs) > SETTLED_AFTER_MS;
    const sum = createHash("sha256");
    for await (const chunk of createReadStream(path)) sum.update(chunk as Buffer);
    digest = sum.digest("base64url");
    if (isSettled) digests.set(stamp, digest);
  }
  return { digest, stamp, modifiedNs: stats.mtimeNs };
}
