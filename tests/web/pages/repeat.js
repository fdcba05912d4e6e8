import { load } from "./model.mjs";
import { classify, report } from "./report.js";

report(async ({ times, ...options }) => {
  for (let i = 1; i < times; i++) await (await load(options)).release();
  return classify(await load(options));
});
