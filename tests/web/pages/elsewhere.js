import { classify, report } from "./report.js";

report(async ({ from, ...options }) => classify(await (await import(from)).load(options)));
