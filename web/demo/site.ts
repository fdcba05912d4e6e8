// Puts the static site together: pages, scripts, models, and onnxruntime-web for the race.

import { mkdir, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { build } from "esbuild";

import { addModel, copy, type Sources } from "./models.ts";
import type { Contents } from "./pages/catalogue.ts";
import { describe } from "./pages/describe.ts";

const SOURCES = join(import.meta.dirname, "pages");
const PAGES = [
  { name: "digits", file: "index.html", title: "Digits" },
  { name: "images", file: "images.html", title: "Images" },
  { name: "search", file: "search.html", title: "Search" },
  { name: "chat", file: "chat.html", title: "Chat" },
  { name: "race", file: "race.html", title: "Race" },
  { name: "own", file: "own.html", title: "Your model" },
];

async function addPages(site: string): Promise<void> {
  const layout = await readFile(join(SOURCES, "layout.html"), "utf8");
  for (const page of PAGES) {
    const links = PAGES.map(
      ({ file, title }) =>
        `<a href="${file}"${file === page.file ? ' aria-current="page"' : ""}>${title}</a>`,
    );
    const content = await readFile(join(SOURCES, `${page.name}.html`), "utf8");
    const fields: Record<string, string> = { ...page, links: links.join(""), content };
    const html = layout.replace(/{{(\w+)}}/g, (_, field: string) => fields[field]);
    await writeFile(join(site, page.file), html);
  }
  for (const file of ["style.css", "icon.svg"]) await copy(join(SOURCES, file), join(site, file));
}

async function addScripts(site: string, contents: Contents): Promise<void> {
  const names = [...PAGES.map(({ name }) => name), "racer", "own_racer", "predictor"];
  await build({
    entryPoints: names.map((name) => join(SOURCES, `${name}.ts`)),
    outdir: site,
    define: { CONTENTS: JSON.stringify(contents) },
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    preserveSymlinks: true,
  });
}

/** Its smallest build, which has only the WebAssembly backend. */
async function addOnnxRuntime(folder: string): Promise<void> {
  await mkdir(folder);
  const code = import.meta.resolve("onnxruntime-web/ort-wasm-simd-threaded.wasm");
  for (const file of ["ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm"]) {
    await copy(new URL(file, code), join(folder, file));
  }
}

/** From the npm package. Only "Your model" fetches it. */
async function addCompiler(folder: string): Promise<void> {
  await mkdir(folder);
  const web = join(import.meta.dirname, "..");
  await copy(join(web, "package/compiler.js"), join(folder, "compiler.js"));
  await copy(join(web, "kiln.wasm"), join(folder, "kiln.wasm"));
}

/** Of the files that pages fetch by themselves. */
async function sizesIn(folder: string): Promise<Contents["sizes"]> {
  const sizes: Contents["sizes"] = {};
  for (const file of await readdir(folder, { recursive: true })) {
    if (/\.(json|onnx)$/.test(file)) sizes[file] = (await stat(join(folder, file))).size;
  }
  return sizes;
}

/** A model that cannot be had does not fail the build: its page says what happened. */
export async function buildSite(site: string, sources: Sources, digitsOnly: boolean): Promise<void> {
  await addModel("digits", join(site, "models/digits"), sources);
  const absences: Contents["absences"] = {};
  for (const name of ["resnet18", "minilm", "smollm2"] as const) {
    if (digitsOnly) {
      absences[name] = "it was built with --digits-only";
      continue;
    }
    const folder = join(site, "models", name);
    await addModel(name, folder, sources).catch(async (error: unknown) => {
      absences[name] = describe(error);
      console.warn(`warning: leaving out ${name}: ${absences[name]}`);
      await rm(folder, { recursive: true, force: true });
    });
  }
  await addPages(site);
  await addScripts(site, { absences, sizes: await sizesIn(join(site, "models")) });
  await addCompiler(join(site, "compiler"));
  await addOnnxRuntime(join(site, "onnxruntime"));
}
