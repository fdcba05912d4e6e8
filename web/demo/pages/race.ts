// Runs one model in Kiln and then in onnxruntime-web, and compares them.

import type { Precision } from "./catalogue.ts";
import { type Entrant, onnxFile } from "./entrants.ts";
import { difference, gapText, measure, TOLERANCES, verdict } from "./judging.ts";
import { recalled, remember } from "./memory.ts";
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

type Choice = Omit<Entry, "engine">;

const models = element("model", HTMLSelectElement);
const precisions = element("precision", HTMLSelectElement);
const button = element("start", HTMLButtonElement);

function chosen(): Choice {
  return { model: models.value as Entrant, precision: precisions.value as Precision };
}

/** `results` are in the order of ENGINES, as far as the race has come. */
function show(results: Result[]): void {
  const { model, precision } = chosen();
  const isEven = precision === "full" || onnxFile(model, precision) !== onnxFile(model, "full");
  const notes = isEven ? ["", ""] : [`, ${precision}`, ", full precision"];
  for (const { key, format, better, worse } of MEASURES) {
    const values = results.map((result) => result[key]);
    const bars = ENGINES.map(({ engine, label }, index) => ({
      label: label + notes[index],
      length: values[index] / Math.max(...values) || 0,
      text: values[index] ? format(values[index]) : "–",
      highlighted: engine === "kiln",
    }));
    showBars(element(key, HTMLElement), bars);
    element(`${key}-verdict`, HTMLElement).textContent = verdict(values, better, worse);
  }
}

/** Only a race that ran undisturbed, to results that agree, leaves figures on the page. */
async function race(choice: Choice): Promise<void> {
  const results: Result[] = [];
  for (const { engine, label } of ENGINES) {
    show(results);
    const turn = new AbortController();
    try {
      results.push(await measure<Entry, Result>("racer.js", { ...choice, engine }, label, turn));
    } catch (error) {
      show([]);
      if (turn.signal.aborted) return showStatus("ready", String(turn.signal.reason));
      return showFailure(`${label} did not finish.`, error, "Start the race to try again.");
    } finally {
      turn.abort();
    }
  }
  const gap = difference(results[0].output, results[1].output);
  const amount = gapText(gap);
  const agree = gap <= TOLERANCES[choice.precision];
  show(agree ? results : []);
  if (agree) showStatus("ready", `Finished. The results agree to within ${amount}.`);
  else showFailure("The times would mean little.", `the results differ by ${amount}`, "Try another precision.");
}

function reset(): void {
  remember(chosen());
  show([]);
  button.disabled = reportAbsence(chosen().model);
  if (!button.disabled) showStatus("ready", "Nothing is downloaded until you start.");
}

function setRacing(racing: boolean): void {
  models.disabled = precisions.disabled = racing;
  // A button that was really disabled would lose the keyboard's focus.
  button.ariaDisabled = racing ? "true" : null;
}

models.onchange = precisions.onchange = reset;
button.onclick = async () => {
  if (models.disabled) return;
  setRacing(true);
  await race(chosen());
  setRacing(false);
};
const earlier = { ...chosen(), ...recalled<Choice>() };
[models.value, precisions.value] = [earlier.model, earlier.precision];
element("demo", HTMLFieldSetElement).disabled = false;
setRacing(false);
reset();
