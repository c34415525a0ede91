// Queries as they look on the screen.

import { EARTH_RADIUS, RADIANS } from "./camera.js";

/** @import { Box, Pair, Query } from "./api.js" */
/** @import { Camera } from "./camera.js" */

/**
 * @typedef {object} Outline A query's parts, as places.
 * @property {Query} query
 * @property {Pair[][]} rings Its polygons' rings, or the edge of each of its points' ranges.
 * @property {Pair[][]} lines
 * @property {Box} box
 *
 * @typedef {object} Figure The same in pixels.
 * @property {Query} query
 * @property {Path2D} area
 * @property {Path2D} edges
 * @property {number} buffer How far the range reaches beyond the edges.
 * @property {Pair[]} markers
 * @property {Pair} anchor Its name goes above this.
 * @property {number} size
 */

const CIRCLE_CORNERS = 72;

/**
 * @param {Query} query
 * @param {string} metric
 * @returns {Outline}
 */
export function outlineOf(query, metric) {
  const { radius } = query;
  const ranges = radius ? query.points.map((centre) => range(centre, radius, metric)) : [];
  const bend = metric === "haversine" ? subdivide : (/** @type {Pair[]} */ path) => path;
  const [rings, lines] = [[...query.rings.map(bend), ...ranges], query.lines.map(bend)];
  return { query, rings, lines, box: boxOf([query.points, ...rings, ...lines].flat()) };
}

/**
 * @param {Pair[]} places
 * @returns {Box}
 */
export function boxOf(places) {
  let [west, south, east, north] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of places) {
    [west, south, east, north] = [Math.min(west, x), Math.min(south, y), Math.max(east, x), Math.max(north, y)];
  }
  return [west, south, east, north];
}

/**
 * The places at this distance from a centre.
 * @param {Pair} centre
 * @param {number} radius
 * @param {string} metric
 * @returns {Pair[]}
 */
function range([x, y], radius, metric) {
  return Array.from({ length: CIRCLE_CORNERS + 1 }, (_, corner) => {
    const bearing = (2 * Math.PI * corner) / CIRCLE_CORNERS;
    const [east, north] = [Math.sin(bearing), Math.cos(bearing)];
    if (metric !== "haversine") {
      const reach = metric === "manhattan" ? radius / (Math.abs(east) + Math.abs(north)) : radius;
      return [x + reach * east, y + reach * north];
    }
    const [arc, sine, cosine] = [Math.min(radius / EARTH_RADIUS, 3.14), Math.sin(y * RADIANS), Math.cos(y * RADIANS)];
    const height = sine * Math.cos(arc) + cosine * Math.sin(arc) * north;
    const turn = Math.atan2(east * Math.sin(arc) * cosine, Math.cos(arc) - sine * height);
    return [x + turn / RADIANS, Math.asin(height) / RADIANS];
  });
}

/**
 * An edge is straight in longitude and latitude, so a long one bends on the map.
 * @param {Pair[]} path
 * @returns {Pair[]}
 */
function subdivide(path) {
  return path.flatMap(([x, y], at) => {
    const [toX, toY] = path[at + 1] ?? [x, y];
    const length = Math.ceil(Math.abs(toY - y)) || 1;
    /** @type {(step: number) => Pair} */
    const along = (step) => [x + ((toX - x) * step) / length, y + ((toY - y) * step) / length];
    return Array.from({ length }, (_, step) => along(step));
  });
}

/**
 * No figure if it is off the screen.
 * @param {Outline} outline
 * @param {Camera} camera
 * @returns {Figure[]}
 */
export function figureOf({ query, rings, lines, box: [west, south, east, north] }, camera) {
  const turns = camera.turns(camera.worldX((west + east) / 2));
  const [[left, top], [right, bottom]] = [camera.toScreen([west, north], turns), camera.toScreen([east, south], turns)];
  const buffer = query.points.length > 0 ? 0 : (query.radius ?? 0) / camera.resolution();
  const margin = buffer + 10;
  if (right < -margin || left > camera.width + margin || bottom < -margin || top > camera.height + margin) return [];

  const [area, edges, size] = [new Path2D(), new Path2D(), Math.max(right - left, bottom - top)];
  /** @type {(path: Path2D, places: Pair[]) => void} */
  const trace = (path, places) => {
    // A small figure needs few of its corners.
    const stride = Math.max(Math.floor(places.length / (8 + 2 * size)), 1);
    path.moveTo(...camera.toScreen(places[0], turns));
    for (let at = stride; at < places.length; at += stride) path.lineTo(...camera.toScreen(places[at], turns));
    path.lineTo(...camera.toScreen(places[places.length - 1], turns));
  };
  for (const ring of rings) trace(area, ring);
  edges.addPath(area);
  for (const line of lines) trace(edges, line);
  const markers = query.points.map((place) => camera.toScreen(place, turns));
  /** @type {Pair} */
  let anchor = [(left + right) / 2, top - buffer];
  if (lines.length > 0) anchor = camera.toScreen(lines[0][lines[0].length >> 1], turns);
  else if (rings.length === 0) anchor = [markers[0][0], markers[0][1] - 6];
  return [{ query, area, edges, buffer, markers, anchor, size }];
}
