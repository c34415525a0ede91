// Three kinds of coordinates: the job's places, the flat world that they are projected to, and the screen's pixels.
// On the globe, the world is the web Mercator square from 0 to 1, and it repeats to the east and the west.
// Mercator never reaches a pole, so beyond that square latitudes go on in even steps.

/** @import { Box, Pair } from "./api.js" */

export const EARTH_RADIUS = 6_371_008.8;
export const RADIANS = Math.PI / 180;
const MOST_LATITUDE = 85.051129;
const POLAR_STEP = 1 / (360 * Math.cos(MOST_LATITUDE * RADIANS));
/** How far the buttons reach into the map. */
const BUTTONS_PIXELS = 58;

/** @type {(value: number, least: number, most: number) => number} */
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export class Camera {
  /** @param {boolean} onGlobe */
  constructor(onGlobe) {
    this.onGlobe = onGlobe;
    /** The world at the centre of the screen. */
    this.x = onGlobe ? 0.5 : 0;
    this.y = onGlobe ? 0.45 : 0;
    /** Pixels for a unit of the world. */
    this.scale = onGlobe ? 1024 : 50;
    this.width = 1;
    this.height = 1;
  }

  /** @param {number} x */
  worldX(x) {
    return this.onGlobe ? x / 360 + 0.5 : x;
  }

  /** @param {number} y */
  worldY(y) {
    if (!this.onGlobe) return -y;
    const within = clamp(y, -MOST_LATITUDE, MOST_LATITUDE);
    return 0.5 - Math.atanh(Math.sin(within * RADIANS)) / (2 * Math.PI) - (clamp(y, -90, 90) - within) * POLAR_STEP;
  }

  /**
   * How many worlds to take from this x for its copy that is nearest to the centre.
   * @param {number} worldX
   */
  turns(worldX) {
    return this.onGlobe ? Math.round(worldX - this.x) : 0;
  }

  /**
   * @param {Pair} place
   * @param {number} [turns]
   * @returns {Pair}
   */
  toScreen([x, y], turns = this.turns(this.worldX(x))) {
    const [right, down] = [this.worldX(x) - turns - this.x, this.worldY(y) - this.y];
    return [this.width / 2 + right * this.scale, this.height / 2 + down * this.scale];
  }

  /**
   * Longitudes are not wrapped.
   * @param {Pair} pixel
   * @returns {Pair}
   */
  toPlace([left, top]) {
    const [x, y] = [this.x + (left - this.width / 2) / this.scale, this.y + (top - this.height / 2) / this.scale];
    if (!this.onGlobe) return [x, -y];
    const within = clamp(y, 0, 1);
    const latitude = Math.atan(Math.sinh((0.5 - within) * 2 * Math.PI)) / RADIANS + (within - y) / POLAR_STEP;
    return [(x - 0.5) * 360, clamp(latitude, -90, 90)];
  }

  /**
   * The places on the screen, and within this share of its size around it.
   * @param {number} margin
   * @returns {Box}
   */
  box(margin) {
    const [wide, high] = [this.width * margin, this.height * margin];
    return [...this.toPlace([-wide, this.height + high]), ...this.toPlace([this.width + wide, -high])];
  }

  /** The distance that a pixel at the centre stands for. */
  resolution() {
    const latitude = clamp(this.toPlace([this.width / 2, this.height / 2])[1], -MOST_LATITUDE, MOST_LATITUDE);
    return (this.onGlobe ? 2 * Math.PI * EARTH_RADIUS * Math.cos(latitude * RADIANS) : 1) / this.scale;
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  pan(right, down) {
    this.x -= right / this.scale;
    this.y -= down / this.scale;
    if (this.onGlobe) [this.x, this.y] = [this.x - Math.floor(this.x), clamp(this.y, this.worldY(90), this.worldY(-90))];
  }

  /**
   * @param {number} factor
   * @param {Pair} [about] The pixel that stays where it is.
   */
  zoom(factor, about = [this.width / 2, this.height / 2]) {
    const scale = this.onGlobe ? clamp(this.scale * factor, 256, 2 ** 31) : clamp(this.scale * factor, 1e-30, 1e30);
    const grown = scale / this.scale - 1;
    this.scale = scale;
    this.pan((this.width / 2 - about[0]) * grown, (this.height / 2 - about[1]) * grown);
  }

  /**
   * Whether all of a box is on the screen, and is more than a speck unless it is one place.
   * @param {Box} box
   */
  suits([west, south, east, north]) {
    const turns = this.turns(this.worldX((west + east) / 2));
    const [[left, top], [right, bottom]] = [this.toScreen([west, north], turns), this.toScreen([east, south], turns)];
    const share = Math.max((right - left) / this.width, (bottom - top) / this.height);
    return left >= 0 && top >= 0 && right <= this.width && bottom <= this.height && (share === 0 || share > 0.1);
  }

  /** @param {Box} box */
  fit([west, south, east, north]) {
    const [left, right, top, bottom] = [this.worldX(west), this.worldX(east), this.worldY(north), this.worldY(south)];
    [this.x, this.y] = [(left + right) / 2, (top + bottom) / 2];
    const room = (/** @type {number} */ size) => Math.max(size - 2 * BUTTONS_PIXELS, size / 2);
    const scale = Math.min(room(this.width) / (right - left), room(this.height) / (bottom - top));
    // One place alone has no size to go by.
    this.scale = Number.isFinite(scale) ? scale : this.onGlobe ? 2 ** 22 : 50;
    this.zoom(1);
  }
}
