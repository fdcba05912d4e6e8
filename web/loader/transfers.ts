// Getting files over connections that drop and stall.

import type { FileSource, KilnError, LoadOptions } from "./api.ts";
import { fail } from "./errors.ts";
import {
  FIRST_PAUSE,
  LASTING,
  LONGEST_PAUSE,
  LONGEST_TIMER,
  PARTIAL_CONTENT,
  PAST_THE_END,
  SHARES,
} from "./retries.ts";
import { bytesIn, cannotRead, ignore, isRemote, openReader, type Reader } from "./sources.ts";

/** Where a file goes. Throwing a "download" error says that the contents are wrong. */
export interface Receiver {
  /** Only a file of known size is resumed. */
  size?: number;
  /** `at` is the piece's place in the file. It is 0 again if the download starts afresh. */
  take(piece: Uint8Array, at: number): unknown;
  /** Once the file is whole. */
  check(): unknown;
  /** Before the body is read. */
  see?(response: Response): void;
}

/** The transfers of one load. An audio worklet has neither timers nor AbortController. */
export class Transfers {
  readonly #retries: number;
  readonly #stallTimeout: number;
  readonly #waiting = new Set<() => void>();
  #cancelled = false;

  /** Whatever `work` leaves under way is cancelled, as is everything once the signal fires. */
  static async during<T>(options: LoadOptions, work: (transfers: Transfers) => Promise<T>): Promise<T> {
    const { signal } = options;
    const transfers = new Transfers(options);
    const cancel = (): void => {
      transfers.#cancelled = true;
      for (const giveUp of transfers.#waiting) giveUp();
    };
    signal?.throwIfAborted();
    signal?.addEventListener("abort", cancel);
    try {
      return await work(transfers);
    } finally {
      cancel();
      signal?.removeEventListener("abort", cancel);
      signal?.throwIfAborted();
    }
  }

  private constructor({ retries = 4, stallTimeout = 10_000 }: LoadOptions) {
    this.#retries = retries;
    this.#stallTimeout = stallTimeout;
  }

  /** What cannot be asked for again, such as a script or a stream, gets the time of all the attempts. */
  once<T>(work: Promise<T>): Promise<T> {
    return this.#within(this.#stallTimeout * (this.#retries + 1), work);
  }

  /** Fails if `work` takes too long or the load is cancelled. */
  #within<T>(milliseconds: number, work: Promise<T>): Promise<T> {
    let giveUp: () => void;
    let timer: ReturnType<typeof setTimeout>;
    return new Promise<T>((resolve, reject) => {
      giveUp = () => reject(new Error(`nothing arrived for ${milliseconds / 1000} s`));
      timer = setTimeout(giveUp, Math.min(milliseconds, LONGEST_TIMER));
      this.#waiting.add(giveUp);
      if (this.#cancelled) giveUp();
      work.then(resolve, reject);
    }).finally(() => {
      clearTimeout(timer);
      this.#waiting.delete(giveUp);
    });
  }

  async read(source: FileSource, name: string, receiver: Receiver): Promise<void> {
    const { size = NaN } = receiver;
    const remote = isRemote(source);
    const bytes = bytesIn(source);
    let at = 0;
    let furthest = 0;
    let failures = 0;
    let cache: RequestCache | undefined;

    for (;;) {
      const connection = remote ? new AbortController() : undefined;
      let status = 0;
      let opening: Promise<Reader> | undefined;
      let interrupted = false;
      const arrival = <T>(work: Promise<T>): Promise<T> =>
        (remote ? this.#within(this.#stallTimeout, work) : this.once(work)).catch((error: Error) => {
          interrupted = true;
          return cannotRead(name, error);
        });
      try {
        let from = source;
        if (remote) {
          const headers = size && at ? { range: `bytes=${at}-` } : undefined;
          from = await arrival(fetch(source, { signal: connection?.signal, headers, cache }));
          status = from.status;
          if (from.ok && status !== PARTIAL_CONTENT) at = 0;
          receiver.see?.(from);
        }
        if (bytes) {
          await receiver.take(bytes, 0);
          at = bytes.length;
        } else if (status !== PAST_THE_END) {
          const reader = await arrival((opening = openReader(from)));
          for (let piece; (piece = (await arrival(reader.read())).value); at += piece.length) {
            await receiver.take(piece, at);
          }
        }
        interrupted = at < size;
        if (interrupted) fail("download", `${name} is truncated: ${at} of ${size} bytes`);
        await receiver.check();
        return;
      } catch (error) {
        if (at > furthest + size / SHARES) [furthest, failures] = [at, 0];
        const mayPass = remote && (error as KilnError).code === "download" && !LASTING.test(`${status}`);
        if (!(mayPass && failures < this.#retries) || (cache && !interrupted)) throw error;
        // Wrong contents get one more chance, past the browser's cache.
        if (!interrupted) [at, cache] = [0, "reload"];
      } finally {
        opening?.then((reader) => reader.cancel()).catch(ignore);
        connection?.abort();
      }
      const pause = Math.min(FIRST_PAUSE * 2 ** failures++, LONGEST_PAUSE);
      await this.#within(pause, new Promise(ignore)).catch((error) => {
        if (this.#cancelled) throw error;
      });
    }
  }
}
