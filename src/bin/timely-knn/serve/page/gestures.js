// Panning, zooming and clicking, by mouse, touch or keys.

/** @import { Pair } from "./api.js" */
/** @import { Camera } from "./camera.js" */

/** A press that strays further than this many pixels is a drag. */
const SLOP = 5;

/** @type {Record<string, Pair | undefined>} */
const ARROWS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
/** @type {Record<string, number | undefined>} */
const ZOOMS = { "+": 2, "=": 2, "-": 0.5 };

/**
 * @param {HTMLElement} surface
 * @param {Camera} camera
 * @param {{move: () => void, click: (pixel: Pair) => void, hover: (pixel: Pair | null) => void}} on
 */
export function followGestures(surface, camera, on) {
  /** @type {Map<number, Pair>} Where each pointer that is down was last seen. */
  const pointers = new Map();
  let dragged = false;
  /** @type {(event: MouseEvent) => Pair} */
  const pixelOf = (event) => [event.offsetX, event.offsetY];
  /** @type {(a: Pair, b: Pair) => number} */
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  surface.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    surface.setPointerCapture(event.pointerId);
    dragged = pointers.size > 0;
    pointers.set(event.pointerId, pixelOf(event));
  });
  surface.addEventListener("pointermove", (event) => {
    const [from, to] = [pointers.get(event.pointerId), pixelOf(event)];
    if (!from) return on.hover(to);
    dragged ||= apart(from, to) > SLOP;
    if (!dragged) return;
    pointers.set(event.pointerId, to);
    const other = [...pointers.values()].find((pixel) => pixel !== to);
    camera.pan((to[0] - from[0]) / pointers.size, (to[1] - from[1]) / pointers.size);
    if (other) {
      const factor = (apart(to, other) || 1) / (apart(from, other) || 1);
      camera.zoom(factor, [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2]);
    }
    on.move();
  });
  surface.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  surface.addEventListener("pointerleave", () => on.hover(null));
  surface.addEventListener("click", (event) => dragged || on.click(pixelOf(event)));

  surface.addEventListener("wheel", (event) => {
    event.preventDefault();
    // A pinch on a touchpad comes as small turns of the wheel with Ctrl.
    const pixels = event.deltaY * (event.deltaMode === 0 ? 1 : 30) * (event.ctrlKey ? 4 : 1);
    camera.zoom(2 ** Math.min(Math.max(-pixels / 300, -1), 1), pixelOf(event));
    on.move();
  });
  surface.addEventListener("keydown", (event) => {
    const [arrow, zoom] = [ARROWS[event.key], ZOOMS[event.key]];
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || zoom || event.key === "Enter")) return;
    event.preventDefault();
    if (arrow) camera.pan(...arrow);
    else if (zoom) camera.zoom(zoom);
    else return on.click([camera.width / 2, camera.height / 2]);
    on.move();
  });
}
