import { execFileSync } from "node:child_process";

import { type Browser, launch } from "puppeteer-core";

const timeout = 120_000;

/** The Firefox that $FIREFOX names, or else the Chromium on PATH. */
export function launchBrowser(): Promise<Browser> {
  const { FIREFOX } = process.env;
  if (FIREFOX) return launch({ browser: "firefox", executablePath: FIREFOX, timeout });
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  // Its sandbox starts neither as root nor inside Bazel's.
  return launch({ executablePath, args: ["--no-sandbox"], pipe: true, timeout });
}
