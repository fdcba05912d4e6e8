import { execFileSync } from "node:child_process";

import { type Browser, launch } from "puppeteer-core";

const timeout = 120_000;

/** The Firefox that $FIREFOX names, or else the Chromium on PATH. */
export function launchBrowser(): Promise<Browser> {
  const { FIREFOX } = process.env;
  if (FIREFOX) return launch({ browser: "firefox", executablePath: FIREFOX, timeout });
  // Under Bazel, the first command says what to install if there is no Chromium.
  const find = "chromium --version >&2 && command -v chromium";
  const executablePath = execFileSync("sh", ["-c", find]).toString().trim();
  // Its sandbox starts neither as root nor inside Bazel's.
  return launch({ executablePath, args: ["--no-sandbox"], pipe: true, timeout });
}
