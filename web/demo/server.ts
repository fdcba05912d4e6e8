// Serves a finished site on loopback, cross-origin isolated.

import { once } from "node:events";
import { createReadStream } from "node:fs";
import { readdir, readFile, stat } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { gzipSync } from "node:zlib";

const HEADERS = {
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-embedder-policy": "require-corp",
  // So that every race starts cold.
  "cache-control": "no-store",
};

/** These are compressed, as a web host would. Weights are not, since they barely shrink. */
const TYPES: Record<string, string | undefined> = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".json": "application/json",
  ".mjs": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

export async function serve(
  folder: string,
  port: number,
): Promise<{ origin: string; close(): void }> {
  // Compressing ahead keeps that time out of the race.
  const files = new Map<string, Buffer | undefined>();
  for (const name of await readdir(folder, { recursive: true })) {
    const file = join(folder, name);
    if (!(await stat(file)).isFile()) continue;
    files.set(`/${name}`, TYPES[extname(name)] ? gzipSync(await readFile(file)) : undefined);
  }

  async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = (request.url ?? "/").replace(/\?.*/, "").replace(/\/$/, "/index.html");
    if (!files.has(path)) throw new Error("not part of the site");
    const file = join(folder, path);
    const { size } = await stat(file);
    const headers = { ...HEADERS, "content-type": TYPES[extname(path)] ?? "application/octet-stream" };
    const compressed = files.get(path);
    if (compressed && request.headers["accept-encoding"]?.includes("gzip")) {
      const encoding = { "content-encoding": "gzip", "content-length": compressed.length };
      response.writeHead(200, { ...headers, ...encoding }).end(compressed);
    } else {
      response.writeHead(200, { ...headers, "content-length": size });
      await pipeline(createReadStream(file, { highWaterMark: 1 << 20 }), response);
    }
  }

  const server = createServer((request, response) => {
    answer(request, response).catch(() => {
      if (!response.headersSent) response.writeHead(404, HEADERS).end("Not found");
    });
  });
  await once(server.listen(port, "127.0.0.1"), "listening").catch((cause: unknown) => {
    throw new Error(`cannot serve on port ${port}; choose another with --port`, { cause });
  });
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
