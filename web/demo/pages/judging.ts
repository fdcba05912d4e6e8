// How the races measure and compare the two engines.

import { startWorker } from "./background.ts";
import type { Precision } from "./catalogue.ts";
import { watchForPauses } from "./pauses.ts";
import { showWork } from "./status.ts";

/** Of the distance between the outputs, as a share of their length. Rounding alone stays below it. */
export const TOLERANCES: Record<Precision, number> = { full: 1e-3, half: 2e-2, int8: 0.3 };

export function verdict([kiln, peer]: number[], better: string, worse: string): string {
  if (!kiln || !peer) return "";
  const ratio = Math.max(kiln / peer, peer / kiln);
  if (ratio < 1.05) return "About the same";
  return `${ratio.toFixed(ratio < 10 ? 1 : 0)}× ${kiln < peer ? better : worse}`;
}

export function difference(actual: Float32Array, expected: Float32Array): number {
  if (actual.length !== expected.length) return Infinity;
  const length = (values: Float32Array): number =>
    Math.sqrt(values.reduce((sum, value) => sum + value ** 2, 0));
  const gap = length(actual.map((value, index) => (Object.is(value, expected[index]) ? 0 : value - expected[index])));
  return gap === 0 ? 0 : gap / length(expected.filter(Number.isFinite));
}

export function gapText(gap: number): string {
  return gap < 1e-3 ? `${gap.toExponential(0)} of their size` : `${(100 * gap).toFixed(1)}%`;
}

/** Aborting `turn` ends the worker. Its reason is then what the visitor is told. */
export async function measure<Entry, Result>(script: string, entry: Entry, label: string, turn: AbortController): Promise<Result> {
  const onProgress = showWork(`Measuring ${label}…`, () => turn.abort("Stopped."));
  const checkForPause = watchForPauses(turn.signal, () =>
    turn.abort("The race was reset, because this page was hidden or paused during it."),
  );
  const result = await startWorker<Entry, Result>(script, turn.signal)(entry, onProgress);
  checkForPause();
  turn.signal.throwIfAborted();
  return result;
}
