// The other end of compiler/runner/wire.h.

import { readSync, writeSync } from "node:fs";

import type { Slot } from "../loader/description.ts";
import { bytesOf, elementCount, type Flat, zeros } from "../loader/elements.ts";

export class MessageWriter {
  readonly #pieces: Uint8Array[] = [];

  numbers(values: readonly number[]): this {
    this.#pieces.push(new Uint8Array(Float64Array.from(values).buffer));
    return this;
  }

  bytes(bytes: Uint8Array): this {
    this.numbers([bytes.length]).#pieces.push(bytes);
    return this;
  }

  text(text: string): this {
    return this.bytes(Buffer.from(text));
  }

  tensor({ type, data, dims }: Flat): this {
    this.numbers([dims.length, ...dims]);
    if (type !== "string") return this.bytes(bytesOf(data));
    for (const text of data) this.text(text as string);
    return this;
  }

  body(): Buffer {
    return Buffer.concat(this.#pieces);
  }

  send(socket: number): void {
    for (const piece of new MessageWriter().bytes(this.body()).#pieces) {
      for (let sent = 0; sent < piece.length; ) sent += writeSync(socket, piece, sent);
    }
  }
}

function receiveAll(socket: number, length: number): Buffer | undefined {
  const bytes = Buffer.alloc(length);
  for (let received = 0; received < length; ) {
    const count = readSync(socket, bytes, received, length - received, null);
    if (!count) return undefined;
    received += count;
  }
  return bytes;
}

export class MessageReader {
  #rest: Buffer;

  /** Nothing if the other end has gone. */
  static receive(socket: number): MessageReader | undefined {
    const length = receiveAll(socket, 8)?.readDoubleLE();
    const body = length === undefined ? undefined : receiveAll(socket, length);
    return body && new MessageReader(body);
  }

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  number(): number {
    return this.#take(8).readDoubleLE();
  }

  bytes(): Buffer {
    return this.#take(this.number());
  }

  text(): string {
    return this.bytes().toString();
  }

  tensor(slot: Slot): Flat {
    const dims = Array.from({ length: this.number() }, () => this.number());
    if (slot.type === "string") {
      const data = Array.from({ length: elementCount(dims) }, () => this.text());
      return { type: slot.type, data, dims };
    }
    const tensor = zeros(slot, dims);
    bytesOf(tensor.data).set(this.bytes());
    return tensor;
  }

  #take(length: number): Buffer {
    const piece = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return piece;
  }
}
