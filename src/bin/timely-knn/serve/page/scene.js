// The map's canvas: what is drawn on it, in which order, and what lies at a pixel.

import { Tiles, drawGrid } from "./backdrop.js";
import { Camera } from "./camera.js";
import { byId, setText } from "./dom.js";
import { Dots } from "./dots.js";
import { boxOf, figureOf, outlineOf } from "./figures.js";
import { distance, roundDown } from "./format.js";

/** @import { Answer, Box, Job, Pair, Query, State } from "./api.js" */
/** @import { Figure, Outline } from "./figures.js" */

/** With more queries than this on the screen, they are drawn small and only the selected ones are named. */
const CROWD = 60;

export class Scene {
  canvas = byId("map", HTMLCanvasElement);
  dots = new Dots();
  /** @type {Pair[]} The corners of a fence that is being drawn, or the place of a new query. */
  draft = [];
  #context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
  /** @type {Outline[]} */
  #outlines = [];
  /** @type {Figure[]} As last drawn. */
  #figures = [];
  /** @type {Answer[]} */
  #answers = [];
  #isDue = false;

  /**
   * @param {Job} job
   * @param {Map<string, string>} selected The name of each selected query's colour.
   */
  constructor(job, selected) {
    this.job = job;
    this.selected = selected;
    this.camera = new Camera(job.space === "globe");
    this.tiles = job.tiles && this.camera.onGlobe ? new Tiles(job.tiles, () => this.redraw()) : null;
    this.#resize();
    new ResizeObserver(() => this.#resize()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  #resize() {
    const [width, height] = [this.canvas.clientWidth || 1, this.canvas.clientHeight || 1];
    const ratio = Math.min(devicePixelRatio, 2);
    Object.assign(this.camera, { width, height });
    Object.assign(this.canvas, { width: Math.ceil(width * ratio), height: Math.ceil(height * ratio) });
    this.#draw();
  }

  /** @param {State} state */
  show(state) {
    this.dots.set(state.xy, this.camera);
    if (state.queries) this.#outlines = state.queries.list.map((query) => outlineOf(query, this.job.metric));
    this.#answers = state.answers;
    this.redraw();
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  /**
   * Moves to the query, unless some of it can be seen already.
   * @param {Query} query
   */
  reveal(query) {
    if (this.#figures.some((figure) => figure.query.id === query.id)) return;
    const [west, south, east, north] = outlineOf(query, this.job.metric).box;
    const scale = this.camera.scale;
    this.camera.fit([west, south, east, north]);
    if (west === east || scale < this.camera.scale) this.camera.scale = scale;
  }

  /**
   * Around the queries and these points.
   * @param {Box | null} points
   */
  extent(points) {
    const boxes = [...this.#outlines.map((outline) => outline.box), ...(points ? [points] : [])];
    return boxes.length === 0 ? null : boxOf(boxes.flatMap(([w, s, e, n]) => /** @type {Pair[]} */ ([[w, s], [e, n]])));
  }

  /**
   * The query whose marker is at the pixel, or else the smallest whose shape is.
   * @param {Pair} pixel
   */
  queryAt([x, y]) {
    const context = this.#context;
    context.resetTransform();
    const marked = this.#figures.find(({ markers }) => markers.some(([a, b]) => Math.hypot(a - x, b - y) < 14));
    const covering = this.#figures.filter(({ area, edges, buffer }) => {
      context.lineWidth = Math.max(2 * buffer, 16);
      return context.isPointInPath(area, x, y, "evenodd") || context.isPointInStroke(edges, x, y);
    });
    return (marked ?? covering.sort((a, b) => a.size - b.size).at(0))?.query;
  }

  #draw() {
    const [context, camera, style] = [this.#context, this.camera, getComputedStyle(this.canvas)];
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
    context.reset();
    context.scale(this.canvas.width / camera.width, this.canvas.height / camera.height);
    Object.assign(context, { lineJoin: "round", lineCap: "round" });
    drawGrid(context, camera, colour);
    this.tiles?.draw(context, camera);
    this.dots.draw(context, camera, colour("point"));

    const answers = this.#answers.filter(({ query }) => this.selected.has(query.id));
    const others = this.#outlines.filter(({ query }) => !answers.some((answer) => answer.query.id === query.id));
    const outlines = [...others, ...answers.map(({ query }) => outlineOf(query, this.job.metric))];
    this.#figures = outlines.flatMap((outline) => figureOf(outline, camera));
    const crowded = this.#figures.length > CROWD;
    /** @type {(query: Query) => string} */
    const nameOfColour = ({ id, radius, points }) =>
      this.selected.get(id) ?? (radius === null && points.length > 0 ? "query" : "fence");
    const colours = new Map(["query", "fence", ...this.selected.values()].map((name) => [name, colour(name)]));
    const colourOf = (/** @type {Query} */ query) => colours.get(nameOfColour(query)) ?? "";

    for (const figure of this.#figures) this.#drawShape(figure, colourOf(figure.query), crowded);
    for (const answer of answers) this.#drawNeighbors(answer, colourOf(answer.query), colour("surface"));
    const rim = colour("surface");
    for (const { query, markers } of this.#figures) {
      const radius = this.selected.has(query.id) ? 7 : crowded ? 2.5 : query.k === null ? 3.5 : 5.5;
      if (radius > 3 || !query.radius) this.#drawDiscs(markers, radius, colourOf(query), radius > 3 ? rim : null);
    }
    const named = this.#figures.filter(({ query }) => !crowded || this.selected.has(query.id));
    this.#drawNames(named.reverse(), colourOf, colour("ground"));
    this.#drawDraft(colour("accent"), rim);

    const length = roundDown(170 * camera.resolution());
    setText(byId("scale"), distance(length, camera.onGlobe));
    byId("scale").style.width = `${length / camera.resolution()}px`;
  }

  /**
   * @param {Figure} figure
   * @param {string} colour
   * @param {boolean} crowded
   */
  #drawShape({ query, area, edges, buffer, size }, colour, crowded) {
    if (size === 0) return;
    const context = this.#context;
    Object.assign(context, { fillStyle: colour, strokeStyle: colour, globalAlpha: 0.13, lineWidth: 2 * buffer });
    if (size > 4) context.fill(area, "evenodd");
    if (buffer > 1) context.stroke(edges);
    Object.assign(context, { globalAlpha: 1, lineWidth: this.selected.has(query.id) ? 2.5 : crowded ? 1 : 1.75 });
    context.stroke(edges);
  }

  /**
   * @param {Answer} answer
   * @param {string} colour
   * @param {string} rim
   */
  #drawNeighbors({ query, neighbors }, colour, rim) {
    const [context, camera] = [this.#context, this.camera];
    const pixels = neighbors.flatMap(({ at }) => (at ? [camera.toScreen(at)] : []));
    if (query.k !== null && query.points.length === 1) {
      context.beginPath();
      for (const pixel of pixels) {
        context.moveTo(...camera.toScreen(query.points[0]));
        context.lineTo(...pixel);
      }
      Object.assign(context, { strokeStyle: colour, lineWidth: pixels.length > 50 ? 0.5 : 1.5 });
      context.stroke();
    }
    this.#drawDiscs(pixels, pixels.length > 50 ? 2 : 4, colour, pixels.length > 50 ? null : rim);
  }

  /**
   * @param {Pair[]} pixels
   * @param {number} radius
   * @param {string} colour
   * @param {string | null} rim
   */
  #drawDiscs(pixels, radius, colour, rim) {
    const context = this.#context;
    context.beginPath();
    for (const [x, y] of pixels) {
      context.moveTo(x + radius, y);
      context.arc(x, y, radius, 0, 2 * Math.PI);
    }
    Object.assign(context, { fillStyle: colour, strokeStyle: rim ?? colour, lineWidth: 3 });
    if (rim) context.stroke();
    context.fill();
  }

  /**
   * A name that would cover an earlier one is left out.
   * @param {Figure[]} figures
   * @param {(query: Query) => string} colourOf
   * @param {string} halo
   */
  #drawNames(figures, colourOf, halo) {
    const context = this.#context;
    const font = "600 12px system-ui, sans-serif";
    Object.assign(context, { font, textAlign: "center", strokeStyle: halo, lineWidth: 5 });
    /** @type {{x: number, y: number, half: number}[]} */
    const taken = [];
    for (const { query, anchor } of figures) {
      const name = query.id.length > 28 ? `${query.id.slice(0, 27)}…` : query.id;
      const [x, y, half] = [anchor[0], anchor[1] - 7, context.measureText(name).width / 2 + 3];
      if (taken.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 15)) continue;
      taken.push({ x, y, half });
      context.fillStyle = colourOf(query);
      context.strokeText(name, x, y);
      context.fillText(name, x, y);
    }
  }

  /**
   * @param {string} colour
   * @param {string} rim
   */
  #drawDraft(colour, rim) {
    const [context, pixels] = [this.#context, this.draft.map((place) => this.camera.toScreen(place))];
    context.beginPath();
    for (const pixel of pixels) context.lineTo(...pixel);
    Object.assign(context, { fillStyle: `${colour}30`, strokeStyle: colour, lineWidth: 2 });
    context.fill("evenodd");
    context.stroke();
    this.#drawDiscs(pixels, 5, colour, rim);
  }
}
