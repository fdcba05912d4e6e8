// Kiln's scripts find their files with `new URL("./FILE", import.meta.url)`. A bundler that does
// not follow that form gets each file in its own way.

import { readFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";

import { BANNER } from "./models.ts";

/** The files that may be such a script: a model's loader, or the entry of this package. */
export const SCRIPTS = /\.mjs$|kiln-web[\\/]index\.js$/;

const LOCATOR = /new URL\((["`])\.\/([\w.]+)\1, ?import\.meta\.url\)/g;

export function hasFiles(code: string): boolean {
  return code.startsWith(BANNER) && code.search(LOCATOR) >= 0;
}

/** `locate` takes a file's path, and gives the code for its URL. */
export async function relocate(script: string, locate: (file: string) => string): Promise<string> {
  const code = await readFile(script, "utf8");
  return code.replace(LOCATOR, (_, _quote, name: string) => locate(join(dirname(script), name)));
}

/** The same form, for code that a bundler takes to be the file `importer`. */
export function relativeTo(importer: string): (file: string) => string {
  return (file) => {
    const address = relative(dirname(importer), file).split(sep).join("/");
    return `new URL(${JSON.stringify(address.startsWith("../") ? address : `./${address}`)}, import.meta.url)`;
  };
}
