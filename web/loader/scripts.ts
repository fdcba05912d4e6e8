import type { LoadOptions } from "./api.ts";
import { cannotRead } from "./sources.ts";
import { Transfers } from "./transfers.ts";

/** See ../bundle.ts. */
declare const KILN_IMPORT: (address: string) => Promise<unknown>;

/** Imports a script, within the load's time limit and until its signal fires. */
export function importScript<Script>({ href }: URL, options: LoadOptions): Promise<Script> {
  return Transfers.during(options, (transfers) =>
    transfers.once(KILN_IMPORT(href) as Promise<Script>).catch((error: Error) => cannotRead(href, error)),
  );
}
