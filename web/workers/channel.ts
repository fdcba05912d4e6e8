// Workers, in browsers and in Node alike. Each runs this same script.

const NAME = "Kiln worker";

const node = (globalThis as { process?: Partial<NodeJS.Process> }).process?.getBuiltinModule?.(
  "worker_threads",
);

export interface Channel<Sent, Received> {
  send(message: Sent, transfer?: ArrayBuffer[]): void;
  listen(receive: (message: Received) => void): void;
}

export interface Child<Sent, Received> extends Channel<Sent, Received> {
  /** Whether Node must stay up for this worker. */
  setBusy(busy: boolean): void;
  stop(): Promise<unknown>;
}

function webChannel<Sent, Received>(port: Worker): Channel<Sent, Received> {
  return {
    send: (message, transfer = []) => port.postMessage(message, transfer),
    listen: (receive) => port.addEventListener("message", ({ data }) => receive(data as Received)),
  };
}

function nodeChannel<Sent, Received>(port: {
  postMessage(message: unknown, transfer?: ArrayBuffer[]): void;
  on(event: "message", receive: (message: Received) => void): unknown;
}): Channel<Sent, Received> {
  return {
    send: (message, transfer) => port.postMessage(message, transfer),
    listen: (receive) => port.on("message", receive),
  };
}

let trampoline: string | undefined;

/** On an isolated page, WebKit refuses a static import from elsewhere. Messages wait for the dynamic one. */
const importing = (url: string): string => `
const held = [];
const hold = (event) => (held.push(event.data), event.stopImmediatePropagation());
addEventListener("message", hold);
import(${JSON.stringify(url)}).then(() => {
  removeEventListener("message", hold);
  for (const data of held) dispatchEvent(new MessageEvent("message", { data }));
}, reportError);`;

/** A worker's own script must be of the page's origin, but what it imports need not be. */
function sameOriginScript(): string {
  const { url } = import.meta;
  if (new URL(url).origin === location.origin) return url;
  const script = new Blob([importing(url)], { type: "text/javascript" });
  return (trampoline ??= URL.createObjectURL(script));
}

export function spawn<Sent, Received>(
  onFailure: (error: Error) => void,
  resourceLimits?: { stackSizeMb: number },
): Child<Sent, Received> {
  if (node) {
    // The parent's flags, such as --input-type, may not suit a file.
    const worker = new node.Worker(new URL(import.meta.url), { workerData: NAME, execArgv: [], resourceLimits });
    worker.on("error", onFailure);
    return {
      ...nodeChannel(worker),
      setBusy: (busy) => (busy ? worker.ref() : worker.unref()),
      stop: () => worker.terminate(),
    };
  }
  const worker = new Worker(sameOriginScript(), { type: "module", name: NAME });
  worker.addEventListener("error", (event) => {
    event.preventDefault();
    onFailure(new Error(event.message || "it is missing, or the page's policy forbids it"));
  });
  return {
    ...webChannel(worker),
    setBusy: () => undefined,
    stop: () => Promise.resolve(worker.terminate()),
  };
}

/** Nothing, unless `spawn` started this script. */
export function parentChannel<Sent, Received>(): Channel<Sent, Received> | undefined {
  if (node) {
    return node.parentPort && node.workerData === NAME ? nodeChannel(node.parentPort) : undefined;
  }
  const scope = globalThis as unknown as Worker & { name?: string };
  return scope.name === NAME ? webChannel(scope) : undefined;
}
