// What the map shows of motion: where points are heading, where they come closest, and the sides of a gate.

/** @import { Neighbor, Pair, State } from "./api.js" */
/** @import { Camera } from "./camera.js" */

/** More tracks than this on the screen would only be a blur. */
const MOST_TRACKS = 3000;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {State} state
 * @param {number[]} points Those on the screen.
 */
export function drawTracks(context, camera, { xy, ways }, points) {
  if (points.length > MOST_TRACKS) return;
  context.beginPath();
  for (const at of points.map((point) => 2 * point)) {
    const turns = camera.turns(camera.worldX(xy[at]));
    context.moveTo(...camera.toScreen([xy[at], xy[at + 1]], turns));
    context.lineTo(...camera.toScreen([xy[at] + ways[at], xy[at + 1] + ways[at + 1]], turns));
  }
  context.stroke();
}

/**
 * A dashed line leads each to a ring, where it will be at its closest.
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {Neighbor[]} neighbors
 * @param {Pair | undefined} origin Where the query is now, if it is a point.
 */
export function drawApproaches(context, camera, neighbors, origin) {
  const [ways, rings] = [new Path2D(), new Path2D()];
  for (const { at, closest } of neighbors) {
    for (const [from, to] of [[at, closest?.at], [origin, closest?.own]]) {
      if (!from || !to) continue;
      const [x, y] = camera.toScreen(to);
      ways.moveTo(...camera.toScreen(from));
      ways.lineTo(x, y);
      rings.moveTo(x + 5, y);
      rings.arc(x, y, 5, 0, 2 * Math.PI);
    }
  }
  context.stroke(rings);
  context.setLineDash([3, 4]);
  context.stroke(ways);
  context.setLineDash([]);
}

/**
 * Marks the left and the right of a line, looking along it.
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {Pair[]} line
 */
export function drawSides(context, camera, line) {
  const [[x, y], [toX, toY]] = line.slice(0, 2).map((place) => camera.toScreen(place));
  const length = Math.hypot(toX - x, toY - y);
  if (length < 30) return;
  const [right, down] = [(toX - x) / length, (toY - y) / length];
  for (const [name, side] of Object.entries({ L: -10, R: 10 })) {
    context.fillText(name, x + 6 * right - side * down, y + 6 * down + side * right + 4);
  }
}
