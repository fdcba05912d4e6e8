// The line under a page's heading that says whether it is loading, ready or has failed.

import { absenceOf, type DemoModel, loadModel, type ModelName, TITLES } from "./catalogue.ts";
import { describe } from "./describe.ts";
import { create, element, formatBytes } from "./view.ts";

const status = element("status", HTMLElement);

export function showStatus(state: "busy" | "ready" | "failed", ...content: (Node | string)[]): void {
  status.dataset.state = state;
  status.replaceChildren(create("div", "", ...content));
}

export function showFailure(summary: string, error: unknown, ...advice: (Node | string)[]): void {
  const details = [create("p", "cause", describe(error)), create("p", "", ...advice)];
  showStatus("failed", create("strong", "", summary), ...details);
}

/** If the site was built without the model, says so and gives true. */
export function reportAbsence(name: ModelName): boolean {
  const reason = absenceOf(name);
  if (reason === undefined) return false;
  showFailure(
    `${TITLES[name]} is not part of this site.`,
    reason,
    "To add it, run ",
    create("code", "", "tools/bazel run //web:demo"),
    " where huggingface.co can be reached, or with HF_ENDPOINT set to a mirror.",
  );
  return true;
}

/** Loads the model, has `prepare` set the page up, and then enables the page's controls. */
export async function start(
  name: ModelName,
  prepare: (model: DemoModel) => Promise<void> | void,
): Promise<void> {
  if (reportAbsence(name)) return;
  const progress = create("progress", "");
  progress.ariaLabel = "Download";
  showStatus("busy", `${TITLES[name]} is loading…`, progress);
  try {
    let size = 0;
    const model = await loadModel(name, {
      onProgress({ loaded, total }) {
        size = total;
        progress.value = loaded / total;
      },
    });
    await prepare(model);
    element("demo", HTMLFieldSetElement).disabled = false;
    showStatus("ready", `${TITLES[name]} is ready, with ${formatBytes(size)} of weights.`);
  } catch (error) {
    const retry = create("button", "", "Try again");
    retry.onclick = () => location.reload();
    showFailure(`${TITLES[name]} could not be loaded.`, error, retry);
  }
}
