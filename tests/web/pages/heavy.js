import { load } from "./heavy/model.mjs";
import { report } from "./report.js";

report(async () => (await load()).threads);
