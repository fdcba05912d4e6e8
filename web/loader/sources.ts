// Reading a file from the network, from Node's disk or from memory.

import type { FileSource } from "./api.ts";
import { fail } from "./errors.ts";

export interface Reader {
  /** Stores as much of the next piece as fits, and gives the piece's length; 0 at the end. */
  read(into: Uint8Array): Promise<number>;
  close(): Promise<unknown>;
}

export type Address = string | URL;

const DISK_PIECE_BYTES = 1 << 23;

/** Not an import, which bundlers would try to resolve. */
const fs = (globalThis as { process?: Partial<NodeJS.Process> }).process?.getBuiltinModule?.(
  "fs/promises",
);

export const inNode = Boolean(fs);

export function isAddress(source: FileSource): source is Address {
  return typeof source === "string" || "href" in source;
}

export function nameOf(source: FileSource, fallback: string): string {
  const address = isAddress(source) ? String(source) : "";
  return address && !address.startsWith("data:") ? address : fallback;
}

function toBytes(source: ArrayBuffer | ArrayBufferView): Uint8Array<ArrayBuffer> {
  return ArrayBuffer.isView(source)
    ? new Uint8Array(source.buffer as ArrayBuffer, source.byteOffset, source.byteLength)
    : new Uint8Array(source);
}

function diskPath(address: Address): Address | undefined {
  const text = String(address);
  if (/^(https?|data|blob):/.test(text)) return undefined;
  return text.startsWith("file:") ? new URL(text) : text;
}

async function download(address: Address, signal?: AbortSignal): Promise<Response> {
  const response = await fetch(address, { signal });
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response;
}

/** Names the file in a failure to get it. */
export async function reading<T>(name: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    fail("download", `cannot read ${name}: ${(error as Error).message}`, error);
  }
}

/** Servers often answer for a missing file with a page. */
export function rejectContents(name: string, start: Uint8Array, expected: string): never {
  const isPage = /^[\s\xef\xbb\xbf]*</.test(String.fromCharCode(...start.subarray(0, 32)));
  fail("download", `${name} is ${isPage ? "an HTML page, not" : "not"} ${expected}`);
}

export function responseReader({ body }: Response): Reader {
  const stream = body?.getReader();
  return {
    async read(into) {
      for (;;) {
        const piece = (await stream?.read())?.value;
        if (!piece) return 0;
        into.set(piece.subarray(0, into.length));
        if (piece.length) return piece.length;
      }
    },
    close: async () => stream?.cancel(),
  };
}

export async function openReader(source: FileSource, signal?: AbortSignal): Promise<Reader> {
  if (!isAddress(source)) {
    let rest = toBytes(source);
    return {
      read(into) {
        const { length } = rest;
        into.set(rest.subarray(0, into.length));
        rest = rest.subarray(length);
        return Promise.resolve(length);
      },
      close: () => Promise.resolve(),
    };
  }
  const path = diskPath(source);
  if (!fs || !path) return responseReader(await download(source, signal));
  const file = await fs.open(path);
  return {
    read: async (into) => (await file.read(into.subarray(0, DISK_PIECE_BYTES))).bytesRead,
    close: () => file.close(),
  };
}

async function openCode(
  source: FileSource,
  signal?: AbortSignal,
): Promise<Response | Uint8Array<ArrayBuffer>> {
  if (!isAddress(source)) return toBytes(source);
  const path = diskPath(source);
  if (fs && path) return fs.readFile(path);
  const response = await download(source, signal);
  // Engines compile while streaming only under this exact type.
  if (response.headers.get("content-type") === "application/wasm") return response;
  return toBytes(await response.arrayBuffer());
}

export async function compile(
  source: FileSource | WebAssembly.Module,
  signal?: AbortSignal,
): Promise<WebAssembly.Module> {
  if (source instanceof WebAssembly.Module) return source;
  const name = nameOf(source, "the .wasm file");
  const code = await reading(name, openCode(source, signal));
  if ("headers" in code) return reading(name, WebAssembly.compileStreaming(code));
  if (code[0] !== 0) rejectContents(name, code, "WebAssembly");
  return reading(name, WebAssembly.compile(code));
}
