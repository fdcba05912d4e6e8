// Where each model comes from, and how it gets into the site.

import { execFile } from "node:child_process";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { promisify } from "node:util";

import { download } from "./hub.ts";
import type { ModelName } from "./pages/catalogue.ts";

const RESNET18 = {
  name: "timm/resnet18.a1_in1k",
  revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
};
const IMAGENET_LABELS = {
  name: "microsoft/resnet-50",
  revision: "34c2154c194f829b11125337b98c8f5f9965ff19",
};
const MINILM = {
  name: "Xenova/all-MiniLM-L6-v2",
  revision: "751bff37182d3f1213fa05d7196b954e230abad9",
};

const ROOT = resolve(import.meta.dirname, "../..");
const KILN = resolve(ROOT, process.env.KILN ?? "bazel-bin/compiler/kiln");
const run = promisify(execFile);

/** Unlike copyFile, does not pass on the read-only mode of Bazel's files. */
export async function copy(from: string | URL, to: string): Promise<void> {
  await writeFile(to, await readFile(from));
}

/** Each writes model.onnx, and whatever else its page needs, into a folder. */
const SOURCES: Record<ModelName, (folder: string) => Promise<void>> = {
  async digits(folder) {
    await copy(join(ROOT, "examples/digits/model.onnx"), join(folder, "model.onnx"));
  },
  async resnet18(folder) {
    const weights = await download(RESNET18, "model.safetensors");
    await copy(await download(IMAGENET_LABELS, "config.json"), join(folder, "labels.json"));
    const script = join(import.meta.dirname, "resnet18.py");
    await run("python3", [script, weights, join(folder, "model.onnx")]);
  },
  async minilm(folder) {
    await copy(await download(MINILM, "onnx/model.onnx"), join(folder, "model.onnx"));
    for (const file of ["tokenizer.json", "tokenizer_config.json"]) {
      await copy(await download(MINILM, file), join(folder, file));
    }
  },
};

async function copyFolder(from: string, to: string): Promise<void> {
  await mkdir(to, { recursive: true });
  for (const file of await readdir(from)) await copy(join(from, file), join(to, file));
}

/** The ONNX file stays beside Kiln's bundle, for onnxruntime-web to run in the race. */
export async function addModel(name: ModelName, folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  await SOURCES[name](folder);
  // Bazel has compiled the one model that is no download.
  if (name === "digits") return copyFolder(join(ROOT, "examples/digits/web"), join(folder, "kiln"));
  console.log(`Compiling ${name}`);
  const model = join(folder, "model.onnx");
  await run(KILN, ["compile", model, "--target=wasm", "-o", join(folder, "kiln")]);
}
