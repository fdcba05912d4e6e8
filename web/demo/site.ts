// Puts the static site together: pages, scripts, models, and onnxruntime-web for the race.

import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { build } from "esbuild";

import { addModel, copy } from "./models.ts";
import type { Absences } from "./pages/catalogue.ts";
import { describe } from "./pages/describe.ts";

const SOURCES = join(import.meta.dirname, "pages");
const PAGES = [
  { name: "digits", file: "index.html", title: "Digits" },
  { name: "images", file: "images.html", title: "Images" },
  { name: "search", file: "search.html", title: "Search" },
  { name: "race", file: "race.html", title: "Race" },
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

async function addScripts(site: string, absences: Absences): Promise<void> {
  const names = [...PAGES.map(({ name }) => name), "racer"];
  await build({
    entryPoints: names.map((name) => join(SOURCES, `${name}.ts`)),
    outdir: site,
    define: { ABSENCES: JSON.stringify(absences) },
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

/** A model that cannot be had does not fail the build: its page says what happened. */
export async function buildSite(site: string, digitsOnly: boolean): Promise<void> {
  await addModel("digits", join(site, "models/digits"));
  const absences: Absences = {};
  for (const name of ["resnet18", "minilm"] as const) {
    if (digitsOnly) {
      absences[name] = "it was built with --digits-only";
      continue;
    }
    const folder = join(site, "models", name);
    await addModel(name, folder).catch(async (error: unknown) => {
      absences[name] = describe(error);
      console.warn(`warning: leaving out ${name}: ${absences[name]}`);
      await rm(folder, { recursive: true, force: true });
    });
  }
  await addPages(site);
  await addScripts(site, absences);
  await addOnnxRuntime(join(site, "onnxruntime"));
}
