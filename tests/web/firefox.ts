import { resolve } from "node:path";

import { type Browser, launch } from "puppeteer-core";

/** Puppeteer's WebDriver BiDi connection, which its types leave out. */
interface Connection {
  send(method: string, parameters: object): Promise<{ result: Record<string, unknown> }>;
}

const STOP_WATCHING_WORKERS = `ChromeUtils.importESModule(
  "chrome://remote/content/shared/js-process-actors/WebDriverWorkerListenerActor.sys.mjs",
).unregisterWebDriverWorkerListenerActor()`;

/** While a debugger watches workers, as WebDriver's does, `new Worker` in a worker can deadlock. */
async function stopWatchingWorkers(connection: Connection): Promise<void> {
  const tree = await connection.send("browsingContext.getTree", { "moz:scope": "chrome" });
  const [{ context }] = tree.result.contexts as { context: string }[];
  const script = { expression: STOP_WATCHING_WORKERS, target: { context }, awaitPromise: false };
  const { result } = await connection.send("script.evaluate", script);
  if (result.type !== "success") throw new Error(`Firefox still watches workers: ${JSON.stringify(result)}`);
}

export async function launchFirefox(program: string, timeout: number): Promise<Browser> {
  const args = ["--remote-allow-system-access"];
  const browser = await launch({ browser: "firefox", executablePath: resolve(program), args, timeout });
  await stopWatchingWorkers((browser as unknown as { connection: Connection }).connection);
  return browser;
}
