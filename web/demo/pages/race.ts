// Runs one model in Kiln and then in onnxruntime-web, and compares them.

import type { ModelName } from "./catalogue.ts";
import type { Entry, Result } from "./racer.ts";
import { reportAbsence, showFailure, showStatus } from "./status.ts";
import { element, formatBytes, formatTime, showBars } from "./view.ts";

const ENGINES = [
  { engine: "kiln", label: "Kiln" },
  { engine: "onnxruntime", label: "onnxruntime-web" },
] as const;

const MEASURES = [
  { key: "codeSize", format: formatBytes, better: "smaller", worse: "larger" },
  { key: "modelSize", format: formatBytes, better: "smaller", worse: "larger" },
  { key: "firstResult", format: formatTime, better: "sooner", worse: "later" },
  { key: "latency", format: formatTime, better: "faster", worse: "slower" },
] as const;

/** As a share of the largest output. Rounding alone stays far below it. */
const TOLERANCE = 1e-3;

const choice = element("model", HTMLSelectElement);
const button = element("start", HTMLButtonElement);

function measure(entry: Entry): Promise<Result> {
  const worker = new Worker(new URL("racer.js", import.meta.url), { type: "module" });
  return new Promise<Result>((resolve, reject) => {
    worker.onmessage = ({ data }: MessageEvent<Result | string>) =>
      typeof data === "string" ? reject(new Error(data)) : resolve(data);
    worker.onerror = (event) => reject(new Error(event.message || "the worker did not start"));
    worker.postMessage(entry);
  }).finally(() => worker.terminate());
}

function verdict([kiln, peer]: number[], better: string, worse: string): string {
  if (!kiln || !peer) return "";
  const ratio = Math.max(kiln / peer, peer / kiln);
  if (ratio < 1.05) return "About the same";
  return `${ratio.toFixed(ratio < 10 ? 1 : 0)}× ${kiln < peer ? better : worse}`;
}

/** `results` are in the order of ENGINES, as far as the race has come. */
function show(results: Result[]): void {
  for (const { key, format, better, worse } of MEASURES) {
    const values = results.map((result) => result[key]);
    const bars = ENGINES.map(({ engine, label }, index) => ({
      label,
      length: values[index] / Math.max(...values) || 0,
      text: values[index] ? format(values[index]) : "–",
      highlighted: engine === "kiln",
    }));
    showBars(element(key, HTMLElement), bars);
    element(`${key}-verdict`, HTMLElement).textContent = verdict(values, better, worse);
  }
}

function difference(actual: Float32Array, expected: Float32Array): number {
  if (actual.length !== expected.length) return Infinity;
  const largest = (values: Float32Array): number =>
    values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return largest(actual.map((value, index) => value - expected[index])) / largest(expected);
}

async function race(model: ModelName): Promise<void> {
  const results: Result[] = [];
  show(results);
  for (const { engine, label } of ENGINES) {
    showStatus("busy", `Measuring ${label}…`);
    try {
      results.push(await measure({ engine, model }));
    } catch (error) {
      return showFailure(`${label} did not finish.`, error, "Start the race to try again.");
    }
    show(results);
  }
  const gap = difference(results[0].output, results[1].output);
  const amount = `${gap.toExponential(0)} of the largest output`;
  if (gap <= TOLERANCE) showStatus("ready", `Finished. The results agree to ${amount}.`);
  else showStatus("failed", `The results differ by ${amount}, so these times mean little.`);
}

function reset(): void {
  show([]);
  button.disabled = reportAbsence(choice.value as ModelName);
  if (!button.disabled) showStatus("ready", "Nothing is downloaded until you start.");
}

choice.onchange = reset;
button.onclick = async () => {
  if (choice.disabled) return;
  // A button that was really disabled would lose the keyboard's focus.
  choice.disabled = true;
  button.ariaDisabled = "true";
  await race(choice.value as ModelName);
  choice.disabled = false;
  button.ariaDisabled = null;
};
element("demo", HTMLFieldSetElement).disabled = false;
reset();
