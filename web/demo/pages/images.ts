// Classify a dropped, pasted or chosen image, or the camera's view.

import { type DemoModel, loadJson } from "./catalogue.ts";
import { showFailure, showStatus, start } from "./status.ts";
import { best, contextOf, create, element, formatPercent, showBars, timed } from "./view.ts";

const SIDE = 224;
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

type Classify = (source: CanvasImageSource, width: number, height: number) => void;

const picture = element("picture", HTMLCanvasElement);
const cameraButton = element("camera", HTMLButtonElement);
const chooser = element("file", HTMLInputElement);
const scaled = Object.assign(create("canvas", ""), { width: SIDE, height: SIDE });
let camera: MediaStream | undefined;

/** Fills the canvas with the middle square of the source, over white. */
function drawSquare(canvas: HTMLCanvasElement, ...[source, width, height]: Parameters<Classify>): void {
  const context = contextOf(canvas, canvas === scaled);
  const [from, to] = [Math.min(width, height), canvas.width];
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, to, to);
  context.drawImage(source, (width - from) / 2, (height - from) / 2, from, from, 0, 0, to, to);
}

function classifier(model: DemoModel, labels: Record<number, string>): Classify {
  const frame = model.bind();
  return (source, width, height) => {
    drawSquare(picture, source, width, height);
    drawSquare(scaled, picture, picture.width, picture.height);
    const { data } = contextOf(scaled).getImageData(0, 0, SIDE, SIDE);
    const planes = frame.inputs.image.data as Float32Array;
    for (let channel = 0, index = 0; channel < 3; channel++) {
      for (let byte = channel; byte < data.length; byte += 4) {
        planes[index++] = (data[byte] / 255 - MEAN[channel]) / DEVIATION[channel];
      }
    }
    timed(() => frame.run());

    const probabilities = frame.outputs.probabilities.data;
    const bars = best(probabilities, 5).map((index, rank) => ({
      label: labels[index].split(",")[0],
      length: probabilities[index],
      text: formatPercent(probabilities[index]),
      highlighted: rank === 0,
    }));
    showBars(element("results", HTMLElement), bars);
    const answer = element("answer", HTMLOutputElement);
    if (answer.value !== bars[0].label) answer.value = bars[0].label;
    element("invitation", HTMLElement).hidden = true;
  };
}

function stopCamera(): void {
  camera?.getTracks().forEach((track) => track.stop());
  camera = undefined;
  cameraButton.textContent = "Use the camera";
}

async function watchCamera(classify: Classify): Promise<void> {
  try {
    if (!isSecureContext) throw new Error("a browser offers its camera only over HTTPS");
    const stream = await navigator.mediaDevices.getUserMedia({
      video: { facingMode: "environment" },
    });
    stopCamera();
    camera = stream;
    cameraButton.textContent = "Stop the camera";
    const video = create("video", "");
    await Object.assign(video, { srcObject: stream, muted: true, playsInline: true }).play();
    showStatus("ready", "The camera is on. Its pictures stay on this device.");
    while (camera === stream && stream.active) {
      classify(video, video.videoWidth, video.videoHeight);
      await new Promise(requestAnimationFrame);
    }
    if (camera === stream) stopCamera();
    if (!camera) showStatus("ready", "The camera is off.");
  } catch (error) {
    stopCamera();
    showFailure("The camera could not be used.", error, "Allow it, or choose an image instead.");
  }
}

async function open(file: File | undefined, classify: Classify): Promise<void> {
  if (!file) return;
  stopCamera();
  try {
    const image = await createImageBitmap(file);
    classify(image, image.width, image.height);
    image.close();
    showStatus("ready", `Showing ${file.name}.`);
  } catch (error) {
    showFailure(`${file.name} could not be read as an image.`, error, "Try a JPEG, PNG or WebP.");
  }
}

// Without these, a dropped file would replace the page.
document.ondragover = document.ondrop = (event) => event.preventDefault();

await start("resnet18", async (model) => {
  const labels = await loadJson<{ id2label: Record<number, string> }>("resnet18", "labels.json");
  const classify = classifier(model, labels.id2label);
  document.addEventListener("drop", (event) => void open(event.dataTransfer?.files[0], classify));
  document.addEventListener("paste", (event) => void open(event.clipboardData?.files[0], classify));
  chooser.onchange = () => {
    void open(chooser.files?.[0], classify);
    chooser.value = "";
  };
  element("choose", HTMLButtonElement).onclick = () => chooser.click();
  cameraButton.onclick = () => (camera ? stopCamera() : watchCamera(classify));
});
