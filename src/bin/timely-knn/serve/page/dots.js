// The live points. They are written straight into pixels, since a canvas cannot fill 100,000 paths in a frame.

/** @import { Pair } from "./api.js" */
/** @import { Camera } from "./camera.js" */

export class Dots {
  /** x and y in the world, for each point. */
  #world = new Float64Array();
  #layer = new OffscreenCanvas(1, 1);
  #image = new ImageData(1, 1);

  /**
   * @param {Float64Array} xy
   * @param {Camera} camera
   */
  set(xy, camera) {
    this.#world = xy.map((value, at) => (at % 2 === 0 ? camera.worldX(value) : camera.worldY(value)));
  }

  /**
   * Calls `visit` for each point that is on the screen.
   * @param {Camera} camera
   * @param {(left: number, top: number, point: number) => void} visit
   */
  #visible(camera, visit) {
    const [world, { x, y, scale, width, height }] = [this.#world, camera];
    for (let at = 0; at < world.length; at += 2) {
      const left = width / 2 + (world[at] - camera.turns(world[at]) - x) * scale;
      const top = height / 2 + (world[at + 1] - y) * scale;
      if (left >= 0 && left < width && top >= 0 && top < height) visit(left, top, at / 2);
    }
  }

  /** @param {Camera} camera */
  onScreen(camera) {
    /** @type {number[]} */
    const points = [];
    this.#visible(camera, (_left, _top, point) => points.push(point));
    return points;
  }

  /**
   * The point nearest to a pixel, if one is within reach.
   * @param {Camera} camera
   * @param {Pair} pixel
   * @param {number} reach
   */
  near(camera, [x, y], reach) {
    /** @type {{point: number, pixel: Pair} | undefined} */
    let best;
    let least = reach ** 2;
    this.#visible(camera, (left, top, point) => {
      const square = (left - x) ** 2 + (top - y) ** 2;
      if (square <= least) [least, best] = [square, { point, pixel: [left, top] }];
    });
    return best;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Camera} camera
   * @param {string} colour As #rrggbb.
   */
  draw(context, camera, colour) {
    const { width, height } = context.canvas;
    if (this.#image.width !== width || this.#image.height !== height) {
      [this.#image, this.#layer] = [new ImageData(width, height), new OffscreenCanvas(width, height)];
    }
    let count = 0;
    this.#visible(camera, () => count++);
    // The more there are, the smaller and fainter each is, so that crowds still have a shape.
    const ratio = width / camera.width;
    const radius = Math.min(Math.max(0.13 * Math.sqrt((camera.width * camera.height) / count), 0.8), 4);
    const { reach, offsets, alphas } = disc(radius * ratio, radius < 1.5 ? 170 : 240, width);

    const pixels = new Uint32Array(this.#image.data.buffer).fill(0);
    const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
    const rgb = red | (green << 8) | (blue << 16);
    this.#visible(camera, (left, top) => {
      const x = (left * ratio) | 0;
      const y = (top * ratio) | 0;
      if (x < reach || x >= width - reach || y < reach || y >= height - reach) return;
      for (let part = 0; part < offsets.length; part++) {
        const at = y * width + x + offsets[part];
        const under = pixels[at] >>> 24;
        pixels[at] = rgb | ((under + ((alphas[part] * (255 - under)) >> 8)) << 24);
      }
    });
    this.#layer.getContext("2d")?.putImageData(this.#image, 0, 0);
    context.drawImage(this.#layer, 0, 0, camera.width, camera.height);
  }
}

/**
 * The pixels of a dot with soft edges, as offsets in an image of this width.
 * @param {number} radius
 * @param {number} alpha
 * @param {number} width
 */
function disc(radius, alpha, width) {
  const reach = Math.ceil(radius);
  const [offsets, alphas] = /** @type {number[][]} */ ([[], []]);
  for (let y = -reach; y <= reach; y++) {
    for (let x = -reach; x <= reach; x++) {
      const cover = Math.min(radius + 0.5 - Math.hypot(x, y), 1);
      if (cover < 0.1) continue;
      offsets.push(y * width + x);
      alphas.push(cover * alpha);
    }
  }
  return { reach, offsets: Int32Array.from(offsets), alphas: Int32Array.from(alphas) };
}
