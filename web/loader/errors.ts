import type { KilnError } from "./api.ts";

export function kilnError(code: KilnError["code"], message: string, cause?: unknown): Error {
  return Object.assign(new Error(message, cause ? { cause } : {}), { name: "KilnError", code });
}

export function fail(code: KilnError["code"], message: string, cause?: unknown): never {
  throw kilnError(code, message, cause);
}

export const quote = JSON.stringify;
