// The site's models, and how to load one.

import type { LoadOptions, Model, Tensor } from "../../loader/api.ts";

export const TITLES = { digits: "The digit classifier", resnet18: "ResNet-18", minilm: "MiniLM" };
export type ModelName = keyof typeof TITLES;

/** Why each missing model is missing. The build fills in ABSENCES. */
export type Absences = Partial<Record<ModelName, string>>;
declare const ABSENCES: Absences;

export type Inputs = Record<string, Tensor>;
export type Outputs = Record<string, Tensor<"float32", Float32Array>>;
export type DemoModel = Model<Inputs, Outputs>;

export function absenceOf(name: ModelName): string | undefined {
  return ABSENCES[name];
}

export function addressOf(name: ModelName, file: string): string {
  return new URL(`models/${name}/${file}`, import.meta.url).href;
}

export async function loadModel(name: ModelName, options?: LoadOptions): Promise<DemoModel> {
  const loader = (await import(addressOf(name, "kiln/model.mjs"))) as {
    load(options?: LoadOptions): Promise<DemoModel>;
  };
  return loader.load(options);
}

export async function loadJson<Contents>(name: ModelName, file: string): Promise<Contents> {
  const response = await fetch(addressOf(name, file));
  if (!response.ok) throw new Error(`${file} gave HTTP ${response.status}`);
  return (await response.json()) as Contents;
}

/** MiniLM's inputs for one sentence. */
export function tokenInputs(ids: number[]): Inputs {
  const row = (values: number[]): Tensor => ({
    type: "int64",
    data: BigInt64Array.from(values, BigInt),
    dims: [1, ids.length],
  });
  return {
    input_ids: row(ids),
    attention_mask: row(ids.map(() => 1)),
    token_type_ids: row(ids.map(() => 0)),
  };
}
