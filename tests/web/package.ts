// Installs the npm tarball that $TARBALL names in the tests' folder, as a user would.

import { execFileSync } from "node:child_process";
import { readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

import { root } from "./bundles.ts";

export const NPM = resolve(process.execPath, "../../lib/node_modules/npm/bin/npm-cli.js");
export const installed = join(root, "node_modules/kiln-web");

process.env.KILN_CACHE_DIR = join(root, "sessions");
writeFileSync(join(root, "package.json"), '{"type": "module"}');
const tarball = resolve(process.env.RUNFILES_DIR ?? "", "kiln", process.env.TARBALL ?? "");
const install = ["install", "--offline", "--no-audit", "--no-update-notifier", "--cache=cache", tarball];
execFileSync(process.execPath, [NPM, ...install], { cwd: root });

/** Puts the packages of the test's own `data` beside it. */
export function addOtherPackages(): void {
  const packages = resolve(process.env.RUNFILES_DIR ?? "", "node_modules");
  for (const name of readdirSync(packages)) symlinkSync(join(packages, name), join(root, "node_modules", name));
}
