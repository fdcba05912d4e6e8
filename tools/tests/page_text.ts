// Opens a folder's index.html in the pinned Firefox, and prints what its <output> comes to hold.

import { join } from "node:path";

import { launchBrowser } from "../../tests/web/browser.ts";
import { serve } from "../../tests/web/server.ts";

process.env.FIREFOX = join(process.env.RUNFILES_DIR ?? "", "kiln_firefox/bin/firefox");
const server = await serve(process.argv[2]);
const browser = await launchBrowser();
try {
  const page = await browser.newPage();
  page.on("pageerror", console.error);
  await page.goto(`${server.origin}/index.html`);
  await page.waitForSelector("output:not(:empty)", { timeout: 120_000 });
  console.log(await page.evaluate("document.querySelector('output').textContent"));
} finally {
  await browser.close();
  server.close();
}
