// Uses three libraries as their manuals say. Each result is a list of numbers and texts.

import { env, pipeline, random } from "@huggingface/transformers";
import { NonRealTimeVAD } from "@ricky0123/vad-web";
import { env as kokoroEnv, KokoroTTS } from "kokoro-js";

const FLOATS = { dtype: "fp32" };
const ONNX_RUNTIME = "/onnxruntime/";

Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
env.backends.onnx.wasm.wasmPaths = kokoroEnv.wasmPaths = ONNX_RUNTIME;

// kokoro-js knows only its hub.
const fetchAsUsual = fetch;
globalThis.fetch = (address, options) => {
  const [, file] = /^https:.*\/resolve\/main\/(.*)/.exec(address) ?? [];
  if (file?.startsWith("voices/")) return Promise.resolve(new Response(wave(256 * 512, 0.01)));
  return fetchAsUsual(file ? `/models/speaker/${file}` : address, options);
};

// With noise, since the logarithm of a pure tone's silent bands would be that of rounding errors.
const wave = (length, step) => Float32Array.from({ length }, (_, k) => 0.3 * Math.sin(step * k) + 0.05 * Math.sin(k * k));

globalThis.tasks = {
  async features() {
    const embed = await pipeline("feature-extraction", "embedder", FLOATS);
    return [...(await embed(["the cat sat", "a very big dog ran"], { pooling: "mean" })).data];
  },
  async classes() {
    const classify = await pipeline("text-classification", "classifier", FLOATS);
    return (await classify("a small cat under the tree", { top_k: 2 })).flatMap(Object.values);
  },
  async text() {
    const write = await pipeline("text-generation", "writer", FLOATS);
    random.seed(1);
    const [{ generated_text }] = await write("the cat", { do_sample: true, top_k: 5, max_new_tokens: 12 });
    return generated_text.split(" ");
  },
  async transcript() {
    const listen = await pipeline("automatic-speech-recognition", "listener", FLOATS);
    return (await listen(wave(16000, 0.2), { max_new_tokens: 6 })).text.split(" ");
  },
  async speech() {
    const speaker = await KokoroTTS.from_pretrained("any/speaker", FLOATS);
    return [...(await speaker.generate_from_ids(speaker.tokenizer("the big dog").input_ids)).audio];
  },
  async voiceActivity() {
    const detector = await NonRealTimeVAD.new({
      modelURL: "/models/silero.onnx",
      ortConfig: (ort) => (ort.env.wasm.wasmPaths = ONNX_RUNTIME),
    });
    const chances = [];
    for (const step of [0.05, 0.1, 0.4]) {
      chances.push((await detector.frameProcessor.modelProcessFunc(wave(1536, step))).isSpeech);
    }
    return chances;
  },
};
