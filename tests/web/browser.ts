import { execFileSync } from "node:child_process";

import { type Browser, launch } from "puppeteer-core";

import { launchFirefox } from "./firefox.ts";
import { openWebKit } from "./webkit.ts";

const timeout = 120_000;

/** The Firefox that $FIREFOX names, or else the Chromium on PATH. */
export function launchBrowser(): Promise<Browser> {
  const { FIREFOX } = process.env;
  if (FIREFOX) return launchFirefox(FIREFOX, timeout);
  // Under Bazel, the first command says what to install if there is no Chromium.
  const find = "chromium --version >&2 && command -v chromium";
  const executablePath = execFileSync("sh", ["-c", find]).toString().trim();
  // Its sandbox starts neither as root nor inside Bazel's.
  return launch({ executablePath, args: ["--no-sandbox"], pipe: true, timeout });
}

/** As much as can be done in WebKit too. */
export interface Tab {
  goto(url: string): Promise<unknown>;
  evaluate<Value>(work: () => Value | Promise<Value>): Promise<Value>;
  close(): Promise<void>;
}

/** In WebKit if $WEBKIT is set. */
export async function openTab(): Promise<Tab> {
  if (process.env.WEBKIT) return openWebKit();
  const browser = await launchBrowser();
  const page = await browser.newPage();
  page.setDefaultTimeout(timeout);
  return {
    goto: (url) => page.goto(url),
    evaluate: (work) => page.evaluate(work),
    close: () => browser.close(),
  };
}
