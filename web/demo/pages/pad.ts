// A canvas to draw on, with a pointer or the keyboard.

import { contextOf } from "./view.ts";

/** From 0 to 1, rightwards and downwards. */
export type Point = [x: number, y: number];
export type Stroke = Point[];

const PEN_WIDTH = 0.055;
const KEY_STEP = 0.05;
const ARROWS: Record<string, Point | undefined> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export function trace(context: CanvasRenderingContext2D, strokes: Stroke[], width: number): void {
  Object.assign(context, { lineWidth: width, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const stroke of strokes) {
    // The offset gives a lone point a length, without which it would not be drawn.
    context.moveTo(stroke[0][0] + width / 100, stroke[0][1]);
    for (const point of stroke) context.lineTo(...point);
  }
  context.stroke();
}

export class Pad {
  readonly #canvas: HTMLCanvasElement;
  readonly #onChange: (strokes: Stroke[]) => void;
  #strokes: Stroke[] = [];
  /** An example makes way for the visitor's first stroke. */
  #isExample = false;
  #pen: Point = [0.3, 0.2];
  #isDown = false;

  constructor(canvas: HTMLCanvasElement, onChange: (strokes: Stroke[]) => void) {
    this.#canvas = canvas;
    this.#onChange = onChange;
    canvas.tabIndex = 0;
    canvas.onpointerdown = (event) => {
      if (!event.isPrimary || event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#pen = this.#pointOf(event);
      this.#lower();
    };
    canvas.onpointermove = (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) this.#move(this.#pointOf(event));
    };
    canvas.onpointerup = canvas.onpointercancel = canvas.onblur = () => this.#lift();
    canvas.onkeydown = (event) => this.#press(event);
    canvas.onfocus = () => this.#paint();
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#paint());
  }

  /** Replaces the drawing with an example, or with nothing. */
  show(strokes: Stroke[]): void {
    this.#strokes = strokes;
    this.#isExample = true;
    this.#isDown = false;
    this.#changed();
  }

  #pointOf({ clientX, clientY }: PointerEvent): Point {
    const { left, top, width, height } = this.#canvas.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  #press(event: KeyboardEvent): void {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const arrow = ARROWS[event.key];
    if (arrow) this.#move([this.#pen[0] + arrow[0] * KEY_STEP, this.#pen[1] + arrow[1] * KEY_STEP]);
    else if (event.key === " " && this.#isDown) this.#lift();
    else if (event.key === " ") this.#lower();
    else if (["Escape", "Delete", "Backspace"].includes(event.key)) this.show([]);
    else return;
    event.preventDefault();
  }

  #lower(): void {
    if (this.#isExample) this.#strokes = [];
    this.#isExample = false;
    this.#isDown = true;
    this.#strokes.push([this.#pen]);
    this.#changed();
  }

  #lift(): void {
    this.#isDown = false;
    this.#paint();
  }

  #move(point: Point): void {
    this.#pen = point.map((value) => Math.min(1, Math.max(0, value))) as Point;
    if (!this.#isDown) return this.#paint();
    this.#strokes.at(-1)?.push(this.#pen);
    this.#changed();
  }

  #changed(): void {
    this.#paint();
    this.#onChange(this.#strokes);
  }

  #paint(): void {
    const context = contextOf(this.#canvas);
    const style = getComputedStyle(this.#canvas);
    context.setTransform(this.#canvas.width, 0, 0, this.#canvas.height, 0, 0);
    context.clearRect(0, 0, 1, 1);
    context.strokeStyle = style.color;
    trace(context, this.#strokes, PEN_WIDTH);
    if (!this.#canvas.matches(":focus-visible")) return;
    context.strokeStyle = style.accentColor;
    trace(context, [[this.#pen]], this.#isDown ? PEN_WIDTH : PEN_WIDTH / 2);
  }
}
