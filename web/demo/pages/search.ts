// Search sentences by meaning as you type.

import { Tokenizer } from "@huggingface/tokenizers";

import { type DemoModel, loadJson, tokenInputs } from "./catalogue.ts";
import { SENTENCES } from "./sentences.ts";
import { showStatus, start } from "./status.ts";
import { best, element, showBars, timed } from "./view.ts";

/** The longest input that the model was tuned for. */
const MAX_TOKENS = 256;

const query = element("query", HTMLInputElement);
const results = element("results", HTMLElement);

/** The mean of the tokens' vectors, scaled to length 1. */
function embed(model: DemoModel, ids: number[]): Float32Array {
  if (ids.length > MAX_TOKENS) ids = [...ids.slice(0, MAX_TOKENS - 1), ...ids.slice(-1)];
  const { data, dims } = model.runSync(tokenInputs(ids)).last_hidden_state;
  const sum = new Float32Array(dims[2]);
  data.forEach((value, index) => (sum[index % sum.length] += value));
  const length = Math.hypot(...sum);
  return sum.map((value) => value / length);
}

function dot(a: Float32Array, b: Float32Array): number {
  return a.reduce((sum, value, index) => sum + value * b[index], 0);
}

await start("minilm", async (model) => {
  const tokenizer = new Tokenizer(
    await loadJson<object>("minilm", "tokenizer.json"),
    await loadJson<object>("minilm", "tokenizer_config.json"),
  );
  const meaningOf = (text: string): Float32Array => embed(model, tokenizer.encode(text).ids);

  showStatus("busy", `Reading ${SENTENCES.length} sentences…`);
  const meanings: Float32Array[] = [];
  for (const sentence of SENTENCES) {
    // Lets the page paint.
    await new Promise((resume) => setTimeout(resume));
    meanings.push(meaningOf(sentence));
  }

  function search(): void {
    if (query.value.trim() === "") return showBars(results, []);
    const wanted = timed(() => meaningOf(query.value));
    const scores = meanings.map((meaning) => dot(meaning, wanted));
    const bars = best(scores, 6).map((index, rank) => ({
      label: SENTENCES[index],
      length: scores[index],
      text: scores[index].toFixed(2),
      highlighted: rank === 0,
    }));
    showBars(results, bars);
  }

  // On a slow device, keys that arrive during one search share the next.
  let pending = 0;
  query.oninput = () => {
    cancelAnimationFrame(pending);
    pending = requestAnimationFrame(search);
  };
  for (const button of element("suggestions", HTMLElement).querySelectorAll("button")) {
    button.onclick = () => {
      query.value = button.textContent;
      search();
    };
  }
  search();
});
