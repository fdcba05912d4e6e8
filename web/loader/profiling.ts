import type { LoadOptions } from "./api.ts";
import type { Engine } from "./engine.ts";
import { addToTable, F64, I32, tableOf } from "./snippets.ts";

/** Only an instrumented module has kernels to report, and it exports its table. */
export function watchKernels(engine: Engine, { onKernel }: LoadOptions): void {
  const table = tableOf(engine) as WebAssembly.Table | undefined;
  if (!table || !onKernel) return;
  let start = 0;
  const before = (): void => {
    start = performance.now();
  };
  const after = (_user: number, site: number, operations: number): void => {
    onKernel(site, start, performance.now(), operations);
  };
  const { beforeKernelAt, afterKernelAt } = engine.description.layout;
  engine.setOption(beforeKernelAt, addToTable(table, [I32, I32], before));
  engine.setOption(afterKernelAt, addToTable(table, [I32, I32, F64], after));
}
