// What lies under the points: a grid of round coordinates, and tiles if the server names a source of them.

import { roundDown } from "./format.js";

/** @import { Camera } from "./camera.js" */

const TILE_PIXELS = 256;
const DEEPEST_ZOOM = 19;
const TILES_HELD = 400;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {(name: string) => string} colour
 */
export function drawGrid(context, camera, colour) {
  const [west, south, east, north] = camera.box(0);
  const step = Math.min(roundDown(((east - west) * 260) / camera.width), camera.onGlobe ? 30 : Infinity);
  /** @type {(from: number, to: number) => number[]} */
  const multiples = (from, to) => {
    const length = Math.min(Math.floor(to / step) - Math.ceil(from / step) + 1, 100);
    return Array.from({ length }, (_, at) => (Math.ceil(from / step) + at) * step);
  };
  /** @type {(value: number, sides: string) => string} */
  const label = (value, [positive, negative]) => {
    if (!camera.onGlobe) return String(+value.toPrecision(12));
    const degrees = +(value - 360 * Math.round(value / 360)).toFixed(8);
    return `${Math.abs(degrees)}°${degrees > 0 ? positive : degrees < 0 ? negative : ""}`;
  };
  const lefts = multiples(west, east).map((x) => ({ at: camera.toScreen([x, 0], 0)[0], text: label(x, "EW") }));
  const tops = multiples(south, north).map((y) => ({ at: camera.toScreen([0, y])[1], text: label(y, "NS") }));
  context.fillStyle = colour("grid");
  for (const { at } of lefts) context.fillRect(Math.round(at), 0, 1, camera.height);
  for (const { at } of tops) context.fillRect(0, Math.round(at), camera.width, 1);

  // The corners belong to the buttons and the scale.
  Object.assign(context, { fillStyle: colour("faint"), font: "11px system-ui, sans-serif", textAlign: "left" });
  for (const { at, text } of lefts) if (at > 240 && at < camera.width - 110) context.fillText(text, at + 4, 14);
  for (const { at, text } of tops) if (at > 70 && at < camera.height - 40) context.fillText(text, 4, at - 4);
}

export class Tiles {
  /** @type {Map<string, HTMLImageElement>} By address, with the latest used last. */
  #images = new Map();

  /**
   * @param {string} template An address with {z}, {x} and {y}.
   * @param {() => void} onLoad
   */
  constructor(template, onLoad) {
    this.template = template;
    this.onLoad = onLoad;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Camera} camera
   */
  draw(context, camera) {
    const zoom = Math.min(Math.max(Math.round(Math.log2(camera.scale / TILE_PIXELS)), 0), DEEPEST_ZOOM);
    const [across, size] = [2 ** zoom, camera.scale / 2 ** zoom];
    const [left, top] = [camera.width / 2 - camera.x * camera.scale, camera.height / 2 - camera.y * camera.scale];
    for (let y = Math.max(Math.floor(-top / size), 0); y < across && top + y * size < camera.height; y++) {
      for (let x = Math.floor(-left / size); left + x * size < camera.width; x++) {
        const image = this.#image(zoom, ((x % across) + across) % across, y);
        const [from, down] = [Math.floor(left + x * size), Math.floor(top + y * size)];
        if (image.complete && image.naturalWidth > 0) context.drawImage(image, from, down, size + 1, size + 1);
      }
    }
  }

  /**
   * @param {number} z
   * @param {number} x
   * @param {number} y
   */
  #image(z, x, y) {
    const src = this.template.replaceAll("{z}", `${z}`).replaceAll("{x}", `${x}`).replaceAll("{y}", `${y}`);
    const image = this.#images.get(src) ?? Object.assign(new Image(), { onload: this.onLoad, src });
    this.#images.delete(src);
    this.#images.set(src, image);
    if (this.#images.size > TILES_HELD) this.#images.delete(this.#images.keys().next().value ?? "");
    return image;
  }
}
