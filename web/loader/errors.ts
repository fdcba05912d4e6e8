import type { KilnError } from "./api.ts";

export function fail(code: KilnError["code"], message: string, cause?: unknown): never {
  throw Object.assign(new Error(message, cause ? { cause } : {}), { name: "KilnError", code });
}

export const quote = JSON.stringify;
