export async function seven() {
  const file = await (await fetch("/seven.npy")).arrayBuffer();
  return new Float32Array(file.slice(-4 * 28 * 28));
}

export const best = (scores) => scores.indexOf(Math.max(...scores));

/** Gives the digit and the number of threads. A batch is enough work to be shared. */
export async function classify(model) {
  const pixels = await seven();
  const data = Float32Array.from({ length: 32 * pixels.length }, (_, i) => pixels[i % pixels.length]);
  const image = { type: "float32", data, dims: [32, 1, 28, 28] };
  const { probabilities } = await model.run({ image });
  const digits = Array.from({ length: 32 }, (_, n) => best(probabilities.data.slice(10 * n, 10 * n + 10)));
  const answer = `${[...new Set(digits)]} on ${model.threads}`;
  await model.release();
  return answer;
}

/** Calls `work` with the options in the page's address, and shows the outcome. */
export async function report(work) {
  const options = JSON.parse(new URLSearchParams(location.search).get("options"));
  const textContent = await work(options).catch(String);
  document.body.append(Object.assign(document.createElement("output"), { textContent }));
}
