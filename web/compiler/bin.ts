// `npx kiln`

import { constants } from "node:os";

import { kiln } from "./command.ts";

// Exiting, unlike being killed, clears the temporary files.
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

try {
  process.exitCode = (await kiln(process.argv.slice(2), true)).status;
} catch (error) {
  console.error(`error: ${(error as Error).message}`);
  process.exitCode = 1;
}
