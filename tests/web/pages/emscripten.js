import program from "./classify.mjs";
import { report } from "./report.js";

report(() => new Promise((print, reject) => program({ print }).catch(reject)));
