import { load } from "./model.mjs";
import { best, report, seven } from "./report.js";

if (globalThis.document) {
  report(async () => {
    const bytes = async (file) => (await fetch(file)).arrayBuffer();
    const processorOptions = {
      wasm: await bytes("model.wasm"),
      weights: await bytes("model.weights.bin"),
      pixels: await seven(),
    };
    const context = new OfflineAudioContext(1, 128, 44100);
    await context.audioWorklet.addModule(import.meta.url);
    const node = new AudioWorkletNode(context, "classify", { processorOptions });
    const { data: error } = await new Promise((resolve) => (node.port.onmessage = resolve));
    node.connect(context.destination);
    return error ?? best((await context.startRendering()).getChannelData(0).slice(0, 10));
  });
} else {
  class Classify extends AudioWorkletProcessor {
    constructor({ processorOptions: { wasm, weights, pixels } }) {
      super();
      load({ wasm, weights })
        .then((model) => {
          this.binding = model.bind({ N: 1 });
          this.binding.inputs.image.data.set(pixels);
          return null;
        })
        .catch(String)
        .then((error) => this.port.postMessage(error));
    }

    process(_inputs, [[samples]]) {
      this.binding?.run();
      samples.set(this.binding?.outputs.probabilities.data ?? []);
      return true;
    }
  }
  registerProcessor("classify", Classify);
}
