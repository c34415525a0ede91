// The map's canvas: what is drawn on it, in which order, and what lies at a pixel.

import { Tiles, drawGrid } from "./backdrop.js";
import { Camera } from "./camera.js";
import { byId, setText } from "./dom.js";
import { Dots } from "./dots.js";
import { beside, boxOf, cornersOf, figureOf, outlineOf } from "./figures.js";
import { distance, roundDown, whole } from "./format.js";
import { drawApproaches, drawSides, drawTracks } from "./motion.js";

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
  /** @type {Query[]} Their outlines change with their points. */
  #followers = [];
  /** @type {State | undefined} */
  #state;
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
    if (state.queries) {
      this.#followers = state.queries.list.filter(({ follow }) => follow !== null);
      this.#outlines = state.queries.list.map((query) => outlineOf(query, this.job.metric));
    }
    const places = new Map(this.#followers.length > 0 ? state.ids().map((id, point) => [id, 2 * point]) : []);
    const followers = this.#followers.map((query) => {
      const at = places.get(query.follow ?? "");
      return outlineOf({ ...query, points: at === undefined ? [] : [[state.xy[at], state.xy[at + 1]]] }, this.job.metric);
    });
    this.#outlines = [...this.#outlines.filter(({ query }) => query.follow === null), ...followers];
    this.#state = state;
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
   * Zooms to a query with its neighbours, or to a place.
   * @param {Answer | undefined} answer
   * @param {Pair | null | undefined} place
   */
  goTo(answer, place) {
    const box = answer && outlineOf(answer.query, this.job.metric).box;
    const neighbors = answer?.neighbors.flatMap(({ at }) => (at ? [[at]] : [])) ?? [];
    const parts = [...(place ? [[place]] : []), ...(box ? [cornersOf(box)] : []), ...neighbors];
    const [all, scale] = [boxOf(beside(parts, this.camera.onGlobe).flat()), this.camera.scale];
    if (!all) return;
    this.camera.fit(all);
    if (all[0] === all[2] && all[1] === all[3]) this.camera.scale = this.camera.onGlobe ? Math.max(scale, this.camera.scale) : scale;
  }

  /**
   * Around the queries and these points.
   * @param {Box | null} points
   */
  extent(points) {
    const boxes = [points, ...this.#outlines.map((outline) => outline.box)];
    return boxOf(beside(boxes.flatMap((box) => (box ? [cornersOf(box)] : [])), this.camera.onGlobe).flat());
  }

  /** @param {Pair} pixel */
  markerAt([x, y]) {
    const own = this.#figures.filter(({ query }) => query.follow === null && this.job.takesQueries);
    return own.find(({ markers }) => markers.some(([a, b]) => Math.hypot(a - x, b - y) < 12))?.query;
  }

  /**
   * The smallest query whose shape is at the pixel.
   * @param {Pair} pixel
   */
  shapeAt([x, y]) {
    const context = this.#context;
    context.resetTransform();
    const covering = this.#figures.filter(({ area, edges, buffer }) => {
      context.lineWidth = Math.max(2 * buffer, 16);
      return context.isPointInPath(area, x, y, "evenodd") || context.isPointInStroke(edges, x, y);
    });
    return covering.sort((a, b) => a.size - b.size).at(0)?.query;
  }

  #draw() {
    const [context, camera, style] = [this.#context, this.camera, getComputedStyle(this.canvas)];
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
    context.reset();
    context.scale(this.canvas.width / camera.width, this.canvas.height / camera.height);
    Object.assign(context, { lineJoin: "round", lineCap: "round" });
    drawGrid(context, camera, colour);
    this.tiles?.draw(context, camera);
    Object.assign(context, { strokeStyle: `${colour("point")}90`, lineWidth: 1 });
    if (this.#state?.job.looksAhead) drawTracks(context, camera, this.#state, this.dots.onScreen(camera));
    this.dots.draw(context, camera, colour("point"));

    const answers = this.#state?.answers.filter(({ query }) => this.selected.has(query.id)) ?? [];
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
    if (this.#state?.card?.at) this.#drawDiscs([camera.toScreen(this.#state.card.at)], 6, colour("accent"), rim);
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
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 });
    if (pixels.length <= 50) drawApproaches(context, camera, neighbors, query.points.at(0));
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
    const counts = new Map(this.#state?.occupancy);
    for (const { query, anchor } of figures) {
      const count = counts.get(query.id);
      const name = (query.id.length > 28 ? `${query.id.slice(0, 27)}…` : query.id) + (count ? ` · ${whole(count)}` : "");
      const [x, y, half] = [anchor[0], anchor[1] - 7, context.measureText(name).width / 2 + 3];
      if (taken.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 15)) continue;
      taken.push({ x, y, half });
      context.fillStyle = colourOf(query);
      context.strokeText(name, x, y);
      context.fillText(name, x, y);
      if (this.job.hasCrossings) for (const line of query.lines) drawSides(context, this.camera, line);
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
