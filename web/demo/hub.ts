// Files from huggingface.co, or the mirror that $HF_ENDPOINT names, each downloaded once.

import { existsSync } from "node:fs";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

export interface Repository {
  name: string;
  revision: string;
}

const ENDPOINT = process.env.HF_ENDPOINT || "https://huggingface.co";
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "kiln/demo");

/** Gives the file's path in the cache. */
export async function download({ name, revision }: Repository, file: string): Promise<string> {
  const path = join(CACHE, name, revision, file);
  if (existsSync(path)) return path;

  console.log(`Downloading ${file} of ${name}`);
  await mkdir(dirname(path), { recursive: true });
  const partial = `${path}.${process.pid}.partial`;
  try {
    const response = await fetch(`${ENDPOINT}/${name}/resolve/${revision}/${file}`);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    if (response.headers.get("content-type")?.startsWith("text/html")) {
      throw new Error("the answer is an HTML page");
    }
    await writeFile(partial, Buffer.from(await response.arrayBuffer()));
    await rename(partial, path);
  } catch (cause) {
    await rm(partial, { force: true });
    throw new Error(`${file} of ${name} could not be downloaded`, { cause });
  }
  return path;
}
