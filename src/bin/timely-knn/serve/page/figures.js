// Queries as they look on the screen.

import { EARTH_RADIUS, RADIANS } from "./camera.js";

/** @import { Box, Pair, Query } from "./api.js" */
/** @import { Camera } from "./camera.js" */

/**
 * @typedef {object} Outline A query's parts, as places.
 * @property {Query} query
 * @property {Pair[][]} rings Its polygons' rings, or the edge of each of its points' ranges.
 * @property {Pair[][]} lines
 * @property {Box | null} box Null for a follower whose point is not there.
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
  const onGlobe = metric === "haversine";
  const ranges = radius ? query.points.flatMap((centre) => range(centre, radius, metric)) : [];
  const bend = onGlobe ? subdivide : (/** @type {Pair[]} */ path) => path;
  const paths = beside([...query.lines.map(bend), ...query.rings.map(bend), ...ranges], onGlobe);
  const [lines, rings] = [paths.slice(0, query.lines.length), paths.slice(query.lines.length)];
  return { query, rings, lines, box: boxOf(beside([...paths, ...query.points.map((at) => [at])], onGlobe).flat()) };
}

/**
 * On the globe, moves each part by whole turns to lie beside the first. That joins what is split at the antimeridian.
 * @param {Pair[][]} parts
 * @param {boolean} onGlobe
 * @returns {Pair[][]}
 */
export function beside(parts, onGlobe) {
  const middles = parts.map(boxOf).map((box) => (box ? (box[0] + box[2]) / 2 : 0));
  return parts.map((part, at) => {
    const turns = onGlobe ? Math.round((middles[at] - middles[0]) / 360) : 0;
    return turns === 0 ? part : part.map(([x, y]) => [x - 360 * turns, y]);
  });
}

/**
 * @param {Pair[]} places
 * @returns {Box | null}
 */
export function boxOf(places) {
  let [west, south, east, north] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of places) {
    [west, south, east, north] = [Math.min(west, x), Math.min(south, y), Math.max(east, x), Math.max(north, y)];
  }
  return places.length === 0 ? null : [west, south, east, north];
}

/** @type {(box: Box) => Pair[]} */
export const cornersOf = ([west, south, east, north]) => [[west, south], [east, south], [east, north], [west, north]];

/**
 * The rings around the places within this distance from a centre.
 * @param {Pair} centre
 * @param {number} radius
 * @param {string} metric
 * @returns {Pair[][]}
 */
function range([x, y], radius, metric) {
  const degrees = radius / EARTH_RADIUS / RADIANS;
  if (metric !== "haversine" || degrees < 90 - Math.abs(y)) return [circle([x, y], radius, metric)];
  if (degrees > 90 + Math.abs(y)) {
    const hole = circle([x + 180, -y], Math.max(180 - degrees, 0) * RADIANS * EARTH_RADIUS, metric);
    return [[...cornersOf([x, -90, x + 360, 90]), [x, -90]], hole];
  }
  // Its edge goes all the way round one pole, and is closed over that.
  const edge = [...circle([x, Math.abs(y)], radius, metric), [x - 180, 90], [x + 180, 90]];
  return [edge.map(([east, north]) => [east, y < 0 ? -north : north])];
}

/**
 * @param {Pair} centre
 * @param {number} radius
 * @param {string} metric
 * @returns {Pair[]}
 */
function circle([x, y], radius, metric) {
  return Array.from({ length: CIRCLE_CORNERS + 1 }, (_, corner) => {
    const bearing = (2 * Math.PI * corner) / CIRCLE_CORNERS;
    const [east, north] = [Math.sin(bearing), Math.cos(bearing)];
    if (metric !== "haversine") {
      const reach = metric === "manhattan" ? radius / (Math.abs(east) + Math.abs(north)) : radius;
      return [x + reach * east, y + reach * north];
    }
    const [arc, sine, cosine] = [radius / EARTH_RADIUS, Math.sin(y * RADIANS), Math.cos(y * RADIANS)];
    const height = sine * Math.cos(arc) + cosine * Math.sin(arc) * north;
    const turn = Math.atan2(east * Math.sin(arc), cosine * Math.cos(arc) - sine * Math.sin(arc) * north);
    return [x + turn / RADIANS, Math.asin(Math.min(height, 1)) / RADIANS];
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
 * No figure if it is off the screen, and two if it reaches round the globe.
 * @param {Outline} outline
 * @param {Camera} camera
 */
export function figureOf(outline, camera) {
  const { box } = outline;
  if (!box) return [];
  const turns = new Set([box[0], box[2]].map((x) => camera.turns(camera.worldX(x))));
  return [...turns].flatMap((turn) => copyOf(outline, box, turn, camera));
}

/**
 * @param {Outline} outline
 * @param {Box} box
 * @param {number} turns
 * @param {Camera} camera
 * @returns {Figure[]}
 */
function copyOf({ query, rings, lines }, [west, south, east, north], turns, camera) {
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
  const markers = query.points.map((place) => camera.toScreen(place));
  /** @type {Pair} */
  let anchor = [(left + right) / 2, top - buffer];
  if (lines.length > 0) anchor = camera.toScreen(lines[0][lines[0].length >> 1], turns);
  else if (rings.length === 0) anchor = [markers[0][0], markers[0][1] - 6];
  return [{ query, area, edges, buffer, markers, anchor, size }];
}
