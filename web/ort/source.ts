// A file of a model that is not compiled yet.

import type { FileSource, LoadOptions } from "../loader/api.ts";
import { fail } from "../loader/errors.ts";
import { type Address, type Bytes, bytesIn, ignore, isAddress, nameOf } from "../loader/sources.ts";
import { Transfers } from "../loader/transfers.ts";

export function resolve(address: Address): URL {
  const url = (globalThis as { process?: Partial<NodeJS.Process> }).process?.getBuiltinModule?.("url");
  if (!url) return new URL(address, globalThis.document?.baseURI ?? location.href);
  return /^(file|data|blob|https?):/.test(String(address)) ? new URL(address) : url.pathToFileURL(String(address));
}

export async function digest(bytes: Bytes): Promise<string> {
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** What the server says of the file's version, if that is sure to change with the file. */
function versionIn({ ok, headers }: Response): string | undefined {
  const [tag, modified] = [headers.get("etag"), headers.get("last-modified")];
  // A file can change again within the second of its date, and many tags are only that date.
  const now = Date.parse(headers.get("date") ?? "") || Date.now();
  if (!ok || now - Date.parse(modified ?? "") < 1000) return undefined;
  return tag ?? modified ?? undefined;
}

export class Source {
  readonly address: URL | undefined;
  readonly #source: FileSource;
  readonly #options: LoadOptions;
  #bytes: Promise<Bytes> | undefined;
  #see: (byte: number) => void = ignore;
  readonly #first = new Promise<number>((resolve) => (this.#see = resolve));
  #version: string | undefined;
  #digest: Promise<string> | undefined;

  constructor(source: FileSource, options: LoadOptions) {
    const given = bytesIn(Object(source) as FileSource);
    const isStream = [Blob, Response, ReadableStream].some((kind) => source instanceof kind);
    if (!given && !isStream && !isAddress(source) && !(Symbol.asyncIterator in Object(source))) {
      fail("input", "a model must be an address, bytes, or the NAME.mjs that `kiln compile --target wasm` writes");
    }
    this.address = isAddress(source) ? resolve(source) : undefined;
    this.#source = this.address ?? source;
    // The caller may change its bytes afterwards.
    if (given) this.#bytes = Promise.resolve(new Uint8Array(given));
    this.#options = options;
  }

  bytes(): Promise<Bytes> {
    return (this.#bytes ??= this.#read());
  }

  /** Starts to read the file, and gives its first byte as soon as that is there. */
  start(): Promise<number | undefined> {
    return Promise.race([this.#first, this.bytes().then((bytes) => bytes[0])]);
  }

  /** Tells the file, as it was read, from any other. */
  async tag(): Promise<string> {
    const bytes = await this.bytes();
    return this.#version ? `version ${this.#version}` : (this.#digest ??= digest(bytes));
  }

  async hasTag(tag: string): Promise<boolean> {
    if (!tag.startsWith("version ")) return tag === (await (this.#digest ??= this.bytes().then(digest)));
    if (!this.address) return false;
    const { signal, stallTimeout = 10_000 } = this.#options;
    const timeout = AbortSignal.timeout(stallTimeout);
    const response = await fetch(this.address, { method: "HEAD", signal: timeout }).catch(ignore);
    signal?.throwIfAborted();
    return response !== undefined && tag === `version ${versionIn(response)}`;
  }

  async #read(): Promise<Bytes> {
    let buffer = new Uint8Array();
    let [loaded, total] = [0, 0];
    await Transfers.during(this.#options, (transfers) =>
      transfers.read(this.#source, nameOf(this.#source, "the model"), {
        see: (response) => {
          this.#version = versionIn(response);
          total = Number(response.headers.get("content-length"));
        },
        take: (piece, at) => {
          if (at === 0) this.#see(piece[0]);
          loaded = at + piece.length;
          if (loaded > buffer.length) {
            const old = buffer.subarray(0, at);
            (buffer = new Uint8Array(loaded <= total ? total : 2 * loaded)).set(old);
          }
          buffer.set(piece, at);
          this.#options.onProgress?.({ loaded, total: Math.max(loaded, total) });
        },
        check: ignore,
      }),
    );
    return buffer.subarray(0, loaded);
  }
}
