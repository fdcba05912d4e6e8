// Every page, with stand-in models, on an ordinary host and a poor connection. It needs Chromium's
// means of touching, going offline and forcing colours.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, test } from "node:test";

import { unzipSync } from "fflate";

import { launchBrowser } from "../../tests/web/browser.ts";
import { type Answer, restOf, serve } from "../../tests/web/server.ts";
import { buildSite } from "./site.ts";
import { SPECIAL_TOKENS, standIns } from "./stand_ins.ts";
import { visitorOf } from "./visitor.ts";

const PAGES = ["index.html", "images.html", "search.html", "chat.html", "race.html", "own.html"];
const PHONE = { width: 390, height: 720, hasTouch: true };

const root = mkdtempSync(join(tmpdir(), "kiln pages "));
const launching = launchBrowser();
await buildSite(join(root, "site"), standIns(root), false);
const server = await serve(join(root, "site"));
const browser = await launching;
const page = await browser.newPage();
const devtools = await page.createCDPSession();
const { settled, text, texts, visit } = visitorOf(page, server.origin);
await page.setViewport(PHONE);

afterEach(() => server.answers.clear());

const stallHalfWay: Answer = (response, contents) =>
  response.write(restOf(response, contents).subarray(0, response.req.headers.range ? 0 : contents.length >> 1));

/** Makes a script's timers run sixteen times as fast. */
const hurried: Answer = (response, contents) =>
  response.end(`{ const wait = setTimeout; globalThis.setTimeout = (f, t, ...rest) => wait(f, t / 16, ...rest) } ${String(contents)}`);

const shows = (selector: string, pattern: RegExp) =>
  page.waitForFunction((s, p) => new RegExp(p).test(document.querySelector(s)?.textContent ?? ""), {}, selector, pattern.source);

const isOnScreen = (selector: string) =>
  page.$eval(selector, (e) => e.getBoundingClientRect().top >= 0 && e.getBoundingClientRect().bottom <= innerHeight);

async function leaveAndReturn() {
  await page.goto(`${server.origin}/style.css`);
  await page.goBack();
}

/** Drops a picture of one colour, or for "text" a text file. */
const drop = (colour: string) =>
  page.evaluate(async (colour) => {
    const context = new OffscreenCanvas(8, 8).getContext("2d") as OffscreenCanvasRenderingContext2D;
    Object.assign(context, { fillStyle: colour }).fillRect(0, 0, 8, 8);
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([colour === "text" ? colour : await context.canvas.convertToBlob()], colour));
    document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
  }, colour);

async function startRace(model: string, precision: string) {
  await page.select("#model", model);
  await page.select("#precision", precision);
  await page.click("#start");
}

const figures = async () => (await texts(".value, .summary b")).filter((figure) => /\w/.test(figure));

await test("a stalled download shows its progress, can be stopped, and fails with a retry", async () => {
  server.answers.set(".bin", stallHalfWay).set("search.js", hurried);
  await page.goto(`${server.origin}/search.html`);
  await shows("#status", /131 kB of 262 kB.*has stalled/);
  await page.click("#status button");
  assert.match(await settled(), /^ready: Stopped/);
  await page.click("#status button");
  assert.match(await settled(), /^failed: .*weights\.bin: nothing arrived for 8 sTry again$/);
});

await test("Try again keeps the page while offline, and works once online", async () => {
  server.answers.set("model.mjs", (response) => response.destroy());
  assert.match(await visit("index.html"), /^failed/);
  server.answers.clear();
  for (const offline of [true, false]) {
    await page.setOfflineMode(offline);
    await page.click("#status button");
    assert.match(await settled(), offline ? /^failed: .*Try again$/ : /^ready/);
  }
  assert.equal(await text("#answer"), "3");
});

await test("a second finger does not end a stroke, nor does a held Space", async () => {
  await visit("index.html");
  const box = await (await page.$("#pad"))?.boundingBox();
  assert.ok(box);
  const at = (x: number, y: number) => [box.x + x * box.width, box.y + y * box.height] as const;
  const finger = await page.touchscreen.touchStart(...at(0.25, 0.1));
  await finger.move(...at(0.6, 0.1));
  await (await page.touchscreen.touchStart(...at(0.1, 0.5))).end();
  await finger.move(...at(0.4, 0.6));
  await finger.end();
  await shows("#answer", /7/);

  await page.focus("#pad");
  await page.keyboard.press("Escape");
  for (let i = 0; i < 2; i++) await page.keyboard.down("Space");
  await page.keyboard.up("Space");
  for (let i = 0; i < 8; i++) await page.keyboard.press("ArrowUp");
  assert.equal(await text("#answer"), "1");
});

await test("reads the square digits that arrow keys draw", async () => {
  const paths = ["0:RDDLUU", "2:RDLDR", "3:RDLRDL", "4:DRUDD", "5:LDRDL", "6:LDDRUL", "6:DDRUL", "7:RDD", "8:RDDLUUDR", "8:LDRDLURU", "9:LURDDL", "9:LURDD"];
  const answers = await page.evaluate((paths) => {
    const press = (key: string, times = 1) => {
      while (times--) document.querySelector("#pad")?.dispatchEvent(new KeyboardEvent("keydown", { key }));
    };
    const keys: Record<string, string> = { L: "ArrowLeft", R: "ArrowRight", U: "ArrowUp", D: "ArrowDown" };
    return paths.map((path) => {
      press("Escape");
      for (const [key, times] of [["L", 20], ["U", 20], ["R", 7], ["D", 7]] as const) press(keys[key], times);
      press(" ");
      for (const move of path.slice(2)) press(keys[move], 4);
      return `${document.querySelector("#answer")?.textContent}${path.slice(1)}`;
    });
  }, paths);
  assert.deepEqual(answers, paths);
});

await test("an image dropped during loading is read, and answers and failures come into view", async () => {
  let send = () => {};
  const asked = new Promise<void>((resolve) => {
    server.answers.set(".bin", (response, contents) => {
      send = () => void response.end(contents);
      resolve();
    });
  });
  await page.goto(`${server.origin}/images.html`);
  await asked;
  await drop("red");
  send();
  await shows("#answer", /red/);
  assert.ok(await isOnScreen("#answer"));

  await page.evaluate(() => scrollTo(0, 9999));
  await drop("text");
  await shows("#status", /text could not be read/);
  assert.ok(await isOnScreen("#status"));
  assert.deepEqual([await text("#answer"), await texts("#results li")], ["–", []]);
  await drop("white");
  await shows("#answer", /Not sure/);
});

await test("a slow image does not replace a later one", async () => {
  const finishFirst = await page.evaluateHandle(() => {
    const decode = createImageBitmap;
    let finish = async () => {};
    window.createImageBitmap = (file: ImageBitmapSource) => {
      window.createImageBitmap = decode;
      return new Promise((resolve) => (finish = async () => resolve(await decode(file))));
    };
    return () => finish();
  });
  await drop("red");
  await drop("blue");
  await shows("#answer", /blue/);
  await finishFirst.evaluate((finish) => finish());
  assert.deepEqual([await text("#answer"), await text("#status")], ["blue", "Showing blue."]);
});

await test("tells a missing camera from a forbidden one", async () => {
  for (const [name, advice] of [["NotFoundError", /No camera was found/], ["NotAllowedError", /Allow this page/]] as const) {
    await page.evaluate((name) => {
      navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("no", name));
    }, name);
    await page.click("#camera");
    await shows("#status", advice);
  }
});

await test("searches, says when a query is cut or nothing is close, and keeps the query for Back", async () => {
  await visit("search.html");
  const enter = (query: string) =>
    page.$eval("input", (input, value) => Object.assign(input, { value }).dispatchEvent(new Event("input")), query);
  await enter("bees ".repeat(300));
  await shows("#notice", /only the first 256 of its 300 tokens/);
  await enter("xyzzy");
  await shows("#notice", /No sentence here is close/);
  await enter("double espresso");
  await shows("#results .highlighted", /espresso/);
  assert.equal(await text("#notice"), "");
  await leaveAndReturn();
  await shows("#results .highlighted", /espresso/);
});

await test("chats from its cache, streams, stops, and refuses what does not fit", async () => {
  let conversation = "<|im_start|>system\nYou are a helpful assistant.";
  /** As the stand-in does, but from the whole conversation. */
  function expectedReply(message: string, length: number) {
    conversation += `<|im_end|>\n<|im_start|>user\n${message}<|im_end|>\n<|im_start|>assistant\n`;
    for (let i = 0; i < length; i++) {
      const tokens = [...conversation.matchAll(/<\|\w+\|>|./gs)].map(([token]) =>
        token.length > 1 ? SPECIAL_TOKENS.indexOf(token) : token.charCodeAt(0),
      );
      conversation += String.fromCharCode(97 + (tokens.reduce((a, b) => a + b, tokens.length - 1) % 26));
    }
    return conversation.slice(-length);
  }
  async function say(message: string) {
    await page.$eval("input", (input, value) => (input.value = value), message);
    await page.click("#send");
    return settled();
  }

  await visit("chat.html");
  await page.$eval("#messages", (messages) => {
    const observer = new MutationObserver(() => {
      if (messages.lastChild?.textContent?.length !== 9) return;
      observer.disconnect();
      document.getElementById("stop")?.click();
    });
    observer.observe(messages, { childList: true, subtree: true });
  });
  assert.equal(await say("<b>Hello</b>"), "ready: Stopped.");
  assert.equal(await say("More"), "ready: The reply was cut after 256 tokens.");
  const expected = ["<b>Hello</b>", expectedReply("<b>Hello</b>", 9), "More", expectedReply("More", 256)];
  assert.deepEqual(await texts("#messages li"), expected);
  assert.ok(Number(await text("#speed")) > 0);
  assert.match(await say("x".repeat(1000)), /^failed: The message is too long/);
  await leaveAndReturn();
  await settled();
  assert.deepEqual(await texts("#messages li"), expected);
});

await test("races the large models, at each precision", async () => {
  server.answers.set("racer.js", (response, contents) =>
    response.end(`{ const now = performance.now.bind(performance); performance.now = () => 20 * now() } ${String(contents)}`),
  );
  await visit("race.html");
  for (const [model, precision, bundle, labels] of [
    ["resnet18", "int8", "kiln-int8", ["Kiln, int8", "onnxruntime-web, full precision"]],
    ["minilm", "half", "kiln-half", ["Kiln, half", "onnxruntime-web, full precision"]],
    ["minilm", "int8", "kiln-int8", ["Kiln", "onnxruntime-web"]],
  ] as const) {
    await startRace(model, precision);
    assert.match(await settled(), /^ready: Finished/);
    assert.ok(server.requests.includes(`/models/${model}/${bundle}/model.weights.bin`));
    assert.deepEqual(await texts("#latency .label"), labels);
    assert.equal((await figures()).length, 12);
  }
});

await test("a race that is left, paused, stopped or stalled shows no figure", async () => {
  server.answers.set(".onnx", stallHalfWay);
  const pause = () => page.evaluate(() => void (Date.now = ((then) => () => then + 20_000)(Date.now())));
  const interruptions: [() => Promise<unknown>, RegExp][] = [
    [() => page.click("#status button"), /^ready: Stopped/],
    [pause, /^ready: The race was reset/],
    [() => page.evaluate(() => dispatchEvent(new Event("pagehide"))), /^ready: The race was reset/],
  ];
  for (const [interrupt, outcome] of interruptions) {
    await startRace("minilm", "full");
    await shows("#status", /Measuring onnxruntime-web.*131 kB of 262 kB/);
    await interrupt();
    assert.match(await settled(), outcome);
    assert.deepEqual(await figures(), []);
  }
  server.answers.set(".bin", stallHalfWay).set("racer.js", hurried);
  await startRace("minilm", "full");
  assert.match(await settled(), /^failed: Kiln did not finish.*nothing arrived.*Start the race to try again/);
  assert.equal(await page.$("#start[aria-disabled]"), null);
});

async function chooseModel(...files: string[]) {
  const chooser = await page.$("input[type=file]");
  await chooser?.uploadFile(...files);
  await shows("#status", /is read|cannot be/);
  return settled();
}

await test("a visitor's model is shown, compiled, raced, profiled and saved without leaving the page", async () => {
  await visit("own.html");
  assert.ok(!server.requests.some((path) => path.startsWith("/compiler/")));
  const sent: string[] = [];
  page.on("request", (request) => void (request.method() === "GET" || sent.push(request.url())));
  assert.match(await chooseModel("examples/digits/model.onnx"), /^ready/);
  assert.match(String(await text("#ports")), /image.*f32\[N,1,28,28\]/);
  assert.ok((await texts("#operators .label")).includes("Conv"));

  await page.click("#start");
  await shows("#status", /Finished|did not|differ/);
  assert.match(await settled(), /^ready: Finished\. The results agree/);
  assert.match((await texts("#latency .value")).join(), /^[\d.]+ ms,[\d.]+ ms$/);
  assert.match((await texts("#profile .label")).join(), /Conv/);

  const saved = await page.$eval("#download", async (link) => [
    ...new Uint8Array(await (await fetch((link as HTMLAnchorElement).href)).arrayBuffer()),
  ]);
  const native = join(root, "native");
  execFileSync(String(process.env.KILN), ["compile", "examples/digits/model.onnx", "--target=wasm", "-o", native]);
  const files = Object.entries(unzipSync(Uint8Array.from(saved)));
  assert.equal(files.length, readdirSync(native).length);
  for (const [name, bytes] of files) assert.ok(readFileSync(join(native, name)).equals(bytes), name);
  assert.deepEqual(sent, []);
});

await test("a file that is no model gets the compiler's diagnostic, and clears the last one's figures", async () => {
  const file = join(root, "cut <b>.onnx");
  writeFileSync(file, readFileSync("examples/digits/model.onnx").subarray(0, 5000));
  await (await page.$("input[type=file]"))?.uploadFile(file);
  await shows("#status", /cannot be/);
  assert.match(await settled(), /^failed: .*cut <b>\.onnx: the file is truncated/);
  assert.equal(await page.$("#details:not([hidden])"), null);
});

await test("every page fits 320 pixels, and its bars show in forced colours", async () => {
  await page.setViewport({ ...PHONE, width: 320 });
  await devtools.send("Emulation.setEmulatedMedia", { features: [{ name: "forced-colors", value: "active" }] });
  for (const path of PAGES) {
    assert.match(await visit(path), /^ready/);
    const faults = await page.evaluate(() => {
      const [brand, link] = [".brand", "nav a"].map((s) => document.querySelector(s)?.getBoundingClientRect() as DOMRect);
      const paper = getComputedStyle(document.body).backgroundColor;
      const bars = [...document.querySelectorAll(".track")].map((track) => getComputedStyle(track, "::before"));
      return {
        overflows: document.documentElement.scrollWidth > innerWidth,
        crowded: link.left < brand.right + 12 && link.top < brand.bottom,
        barVanishes: bars.some(({ backgroundColor }) => backgroundColor === paper),
      };
    });
    assert.deepEqual(faults, { overflows: false, crowded: false, barVanishes: false }, path);
  }
});

await browser.close();
server.close();
rmSync(root, { recursive: true });
