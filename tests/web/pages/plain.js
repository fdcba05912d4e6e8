import { load } from "./model.mjs";
import { classify, report } from "./report.js";

report(async (options) => classify(await load(options)));
