import * as ort from "./model.ort.mjs";
import { best, report, seven } from "./report.js";

report(async () => {
  const session = await ort.InferenceSession.create("/model.mjs");
  const image = new ort.Tensor("float32", await seven(), [1, 1, 28, 28]);
  return best((await session.run({ image })).probabilities.data);
});
