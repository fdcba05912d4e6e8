import assert from "node:assert/strict";
import { test } from "node:test";

import { transform } from "esbuild";
import { launch } from "puppeteer-core";

await test("the pinned Firefox runs what esbuild compiled", async () => {
  const { code } = await transform("(6 as number) * 7", { loader: "ts" });
  const executablePath = process.env.FIREFOX;
  assert.ok(executablePath);
  const browser = await launch({ browser: "firefox", executablePath, timeout: 120_000 });
  try {
    const page = await browser.newPage();
    assert.equal(await page.evaluate(code), 42);
  } finally {
    await browser.close();
  }
});
