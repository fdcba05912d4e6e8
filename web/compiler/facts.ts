// What `kiln inspect --json` prints.

import type { PortMetadata } from "../loader/api.ts";

export interface Declaration {
  name: string;
  type: string;
}

export interface Facts {
  inputs: Declaration[];
  outputs: Declaration[];
  operators: Record<string, number>;
  weight_bytes: number;
  /** Why it does not compile. */
  error?: string;
  /** If it compiles: the expected size of each symbol, and the inputs in those symbols. */
  dims?: Record<string, number>;
  signature?: { inputs: { name: string; shape: (number | string)[] }[] };
}

const TYPE_PREFIXES: Record<string, string> = { f: "float", bf: "bfloat", i: "int", u: "uint" };

/** From a type as `kiln inspect` prints it, such as f32[N,3] or sequence(i64[...]). */
export function metadataOf({ name, type }: Declaration): PortMetadata {
  const [, element = "", dims = "..."] = /(\w+)(?:\[(.*)\])?\)*$/.exec(type) ?? [];
  const isTensor = !/^(optional\()?(sequence|map)\(/.test(type);
  const shape = dims === "" ? [] : dims.split(",").map((dim) => (/^\d+$/.test(dim) ? Number(dim) : dim));
  return {
    name,
    isTensor,
    type: element.replace(/^([a-z]+)(?=\d)/, (prefix) => TYPE_PREFIXES[prefix] ?? prefix),
    ...(isTensor && dims !== "..." && { shape }),
  };
}
