// Shows what is in a visitor's model, compiles it in the page, and races it.

import { zipSync } from "fflate";

import { type Facts, metadataOf } from "../../compiler/facts.ts";
import type { Precision } from "./catalogue.ts";
import { difference, gapText, measure, TOLERANCES, verdict } from "./judging.ts";
import { compile, type Files, inspect, type Upload } from "./own_compiler.ts";
import type { Entry, Port, Result } from "./own_racer.ts";
import { showFailure, showStatus, showWork } from "./status.ts";
import { create, element, formatBytes, formatPercent, formatTime, showBars } from "./view.ts";

const MOST_BARS = 8;

const chooser = element("file", HTMLInputElement);
const details = element("details", HTMLElement);
const sizes = element("sizes", HTMLElement);
const precisions = element("precision", HTMLSelectElement);
const download = element("download", HTMLAnchorElement);

let current: { upload: Upload; facts: Facts } | undefined;
let work = new AbortController();
/** By the name of a symbol, or of an input that has no rank. */
const fields = { symbols: new Map<string, HTMLInputElement>(), shapes: new Map<string, HTMLInputElement>() };

/** The largest few, and then the rest as one. */
function showShares(id: string, shares: [string, number][], format: (value: number) => string): void {
  const sorted = [...shares].sort(([, a], [, b]) => b - a);
  const rest = sorted.length > MOST_BARS ? sorted.splice(MOST_BARS - 1) : [];
  if (rest.length > 0) sorted.push([`${rest.length} others`, rest.reduce((sum, [, value]) => sum + value, 0)]);
  const most = Math.max(...sorted.map(([, value]) => value));
  showBars(
    element(id, HTMLElement),
    sorted.map(([label, value], k) => ({ label, length: value / most || 0, text: format(value), highlighted: k === 0 })),
  );
}

function showTimes(times: number[]): void {
  const bars = times.map((time, k) => ({
    label: k === 0 ? "Kiln" : "onnxruntime-web",
    length: time / Math.max(...times),
    text: formatTime(time),
    highlighted: k === 0,
  }));
  showBars(element("latency", HTMLElement), bars);
  element("latency-verdict", HTMLElement).textContent = verdict(times, "faster", "slower");
}

/** Ends what is under way, and takes down its figures. */
function startOver(): AbortController {
  work.abort();
  showTimes([]);
  showShares("profile", [], formatPercent);
  URL.revokeObjectURL(download.href);
  download.hidden = true;
  return (work = new AbortController());
}

function showFacts({ inputs, outputs, operators, dims = {} }: Facts): void {
  const row = (name: string, value: Node): HTMLElement => create("li", "", create("span", "", name), value);
  element("ports", HTMLElement).replaceChildren(
    ...inputs.map(({ name, type }) => row(`→ ${name}`, create("code", "", type))),
    ...outputs.map(({ name, type }) => row(`← ${name}`, create("code", "", type))),
  );
  const field = (name: string, value: string): [string, HTMLInputElement] => [
    name,
    Object.assign(create("input", ""), { value, ariaLabel: `Size of ${name}`, onchange: reset }),
  ];
  const unranked = inputs.map(metadataOf).filter(({ isTensor, shape }) => isTensor && !shape);
  fields.symbols = new Map(Object.entries(dims).map(([name, size]) => field(name, String(size))));
  fields.shapes = new Map(unranked.map(({ name }) => field(name, "1x3x224x224")));
  sizes.replaceChildren(...[...fields.symbols, ...fields.shapes].map(([name, input]) => row(name, input)));
  element("sizes-heading", HTMLElement).hidden = sizes.hidden = sizes.children.length === 0;
  showShares("operators", Object.entries(operators), String);
  details.hidden = false;
}

function reset(): void {
  startOver();
  showStatus("ready", "Compile again for new figures.");
}

async function open(chosen: File[]): Promise<void> {
  if (chosen.length === 0) return;
  const turn = startOver();
  const { name } = chosen.find((file) => /\.onnx$/i.test(file.name)) ?? chosen[0];
  [current, details.hidden] = [undefined, true];
  showWork(`Reading ${name}…`, () => turn.abort("Stopped."));
  try {
    const files = await Promise.all(chosen.map(async (file) => [file.name, new Uint8Array(await file.arrayBuffer())]));
    const upload = { name, files: Object.fromEntries(files) as Files };
    const facts = await inspect(upload, [], turn.signal);
    turn.signal.throwIfAborted();
    current = { upload, facts };
    showFacts(facts);
    if (facts.error && fields.shapes.size === 0) showFailure("This model cannot be compiled.", facts.error);
    else showStatus("ready", `${name} is read, with ${formatBytes(facts.weight_bytes)} of weights.`);
  } catch (error) {
    report(turn, "This file cannot be read.", error);
  }
}

function report(turn: AbortController, summary: string, error: unknown): void {
  if (turn !== work) return;
  if (turn.signal.aborted) showStatus("ready", String(turn.signal.reason));
  else showFailure(summary, error);
}

function portsOf(facts: Facts): Port[] {
  const sizeOf = (dim: number | string): number =>
    typeof dim === "number" ? dim : Number(fields.symbols.get(dim)?.value ?? facts.dims?.[dim]);
  return facts.inputs.map(metadataOf).map(({ name, type, isTensor }) => {
    if (!isTensor) throw new Error(`this page cannot make up input "${name}", which is no tensor`);
    const dims = facts.signature?.inputs.find((input) => input.name === name)?.shape.map(sizeOf) ?? [];
    if (!dims.every((size) => Number.isInteger(size) && size >= 0)) {
      throw new Error(`the sizes of input "${name}" must be whole numbers`);
    }
    return { name, type, dims };
  });
}

function offer(bundle: Files, name: string): void {
  const zip = new Blob([zipSync(bundle, { level: 0 })], { type: "application/zip" });
  download.href = URL.createObjectURL(zip);
  download.download = `${name.replace(/\.\w+$/, "")}.zip`;
  download.textContent = `Download the bundle (${formatBytes(zip.size)})`;
  download.hidden = false;
}

/** Only a race that ran undisturbed, to results that agree, leaves times on the page. */
async function race({ upload, facts }: NonNullable<typeof current>): Promise<void> {
  const turn = startOver();
  const precision = precisions.value as Precision;
  const shapes = [...fields.shapes].map(([name, { value }]) => `--shape=${name}=${value}`);
  const flags = [`--precision=${precision}`, ...shapes];
  const time = async (entry: Entry, label: string): Promise<Result> => {
    const lap = new AbortController();
    turn.signal.addEventListener("abort", () => lap.abort(turn.signal.reason), { signal: lap.signal });
    try {
      turn.signal.throwIfAborted();
      return await measure<Entry, Result>("own_racer.js", entry, label, lap);
    } finally {
      if (lap.signal.aborted) turn.abort(lap.signal.reason);
      lap.abort();
    }
  };
  let summary = "This model cannot be compiled.";
  try {
    showWork(`Compiling ${upload.name}…`, () => turn.abort("Stopped."));
    const bundle = await compile(upload, flags, turn.signal);
    offer(bundle, upload.name);
    const instrumented = await compile(upload, [...flags, "--instrument"], turn.signal);
    summary = "Kiln did not finish.";
    const ports = portsOf(shapes.length > 0 ? await inspect(upload, shapes, turn.signal) : facts);
    const kiln = await time({ ports, bundle }, "Kiln");
    showShares("profile", (await time({ ports, bundle: instrumented }, "Kiln’s kernels")).profile, formatPercent);
    summary = "onnxruntime-web did not finish, so there is no race.";
    const peer = await time({ ports, upload }, "onnxruntime-web");
    const gap = difference(kiln.output, peer.output);
    summary = "The times would mean little.";
    if (!(gap <= TOLERANCES[precision])) throw new Error(`the results differ by ${gapText(gap)}`);
    showTimes([kiln.latency, peer.latency]);
    showStatus("ready", `Finished. The results agree to within ${gapText(gap)}.`);
  } catch (error) {
    report(turn, summary, error);
  }
}

element("choose", HTMLButtonElement).onclick = () => chooser.click();
chooser.onchange = () => {
  void open([...(chooser.files ?? [])]);
  chooser.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  void open([...(event.dataTransfer?.files ?? [])]);
};
precisions.onchange = reset;
element("start", HTMLButtonElement).onclick = () => current && race(current);
element("demo", HTMLFieldSetElement).disabled = false;
showStatus("ready", "The compiler is downloaded once you choose a file.");
