import { load } from "./model.mjs";
import { classify, report } from "./report.js";

if (globalThis.document) {
  report(async (options) => {
    const worker = new Worker(import.meta.url, { type: "module" });
    worker.postMessage(options);
    return (await new Promise((resolve) => (worker.onmessage = resolve))).data;
  });
} else {
  onmessage = async ({ data }) => postMessage(await load(data).then(classify).catch(String));
}
