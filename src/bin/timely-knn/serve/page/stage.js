// The map with its buttons: moving about, selecting, placing a query and drawing a fence.

import { byId, setText } from "./dom.js";
import { counted, whole } from "./format.js";
import { followGestures } from "./gestures.js";
import { Scene } from "./scene.js";

/** @import { Job, Pair, State } from "./api.js" */

/**
 * @typedef {object} StageActions
 * @property {(id: string) => void} toggle
 * @property {(geometry: {type: string, coordinates: unknown}) => Promise<void>} add
 * @property {() => void} refresh
 */

export class Stage {
  /** @type {"query" | "fence" | null} */
  #tool = null;
  /** @type {State | undefined} */
  #state;
  /** Until the user moves the map, it follows the data. */
  #steered = false;
  /** @type {Pair | null} */
  #pointer = null;
  #settling = 0;

  /**
   * @param {Job} job
   * @param {Map<string, string>} selected
   * @param {StageActions} actions
   */
  constructor(job, selected, actions) {
    this.actions = actions;
    this.scene = new Scene(job, selected);
    const { camera, canvas } = this.scene;
    followGestures(canvas, camera, {
      move: () => this.moved(),
      click: (pixel) => this.#click(pixel),
      hover: (pixel) => this.#hover(pixel),
    });
    /** @type {(id: string, move: () => void) => void} */
    const steerBy = (id, move) => byId(id).addEventListener("click", () => (move(), this.moved()));
    steerBy("zoom-in", () => camera.zoom(2));
    steerBy("zoom-out", () => camera.zoom(0.5));
    steerBy("fit", () => this.#fit());
    byId("tools").hidden = !job.takesQueries;
    byId("draw-fence").hidden = !job.takesShapes;
    byId("add-query").onclick = () => this.#take(this.#tool === "query" ? null : "query");
    byId("draw-fence").onclick = () => this.#take(this.#tool === "fence" ? null : "fence");
    byId("abandon").onclick = () => this.#take(null);
    byId("finish").onclick = () => this.#finish();
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#take(null));

    const record = camera.onGlobe ? '"lat":48.2,"lon":16.4' : '"x":3,"y":4';
    const command = [`curl ${new URL("points", location.href)}`, "-H 'Content-Type: application/json'"];
    byId("example").textContent = [...command, `-d '{"id":"a",${record}}'`].join(" \\\n  ");
    byId("example").hidden = !job.takesPoints;
  }

  /** What to ask the server for. Until the first reply, and while the map follows the data, that is everything. */
  box() {
    return this.#steered ? this.scene.camera.box(0.3) : null;
  }

  /** @param {State} state */
  show(state) {
    const first = !this.#state?.bounds;
    this.#state = state;
    this.scene.show(state);
    const [west, south, east, north] = this.scene.camera.box(0);
    const { bounds } = state;
    const outgrown = bounds && (bounds[0] < west || bounds[1] < south || bounds[2] > east || bounds[3] > north);
    if (!this.#steered && (first || outgrown)) this.#fit();
    byId("empty").hidden = state.livePoints + state.liveQueries > 0 || this.#tool !== null;
    const shown = `${whole(state.xy.length / 2)} of ${counted(state.livePoints, "point")}`;
    const cut = state.pointsCut && `${shown}: zoom in for all`;
    const none = state.livePoints === 0 && state.liveQueries > 0 && "No live points";
    setText(byId("footnote"), [cut, none, this.scene.tiles && state.job.credit].filter(Boolean).join(" · "));
    this.#hover(this.#pointer);
  }

  moved() {
    this.#steered = true;
    this.#hover(null);
    this.scene.redraw();
    clearTimeout(this.#settling);
    this.#settling = setTimeout(this.actions.refresh, 150);
  }

  #fit() {
    const extent = this.scene.extent(this.#state?.bounds ?? null);
    if (extent) this.scene.camera.fit(extent);
  }

  /** @param {Pair | null} pixel */
  #hover(pixel) {
    this.#pointer = pixel;
    const tooltip = byId("tooltip");
    const found = pixel && !this.#tool && this.scene.dots.near(this.scene.camera, pixel, 8);
    tooltip.hidden = !found;
    if (!found || !this.#state) return;
    setText(tooltip, this.#state.idOf(found.point));
    Object.assign(tooltip.style, { left: `${found.pixel[0]}px`, top: `${found.pixel[1]}px` });
  }

  /** @param {"query" | "fence" | null} tool */
  #take(tool) {
    [this.#tool, this.scene.draft] = [tool, []];
    this.#steered ||= tool !== null;
    byId("add-query").ariaPressed = `${tool === "query"}`;
    byId("draw-fence").ariaPressed = `${tool === "fence"}`;
    this.scene.canvas.classList.toggle("placing", tool !== null);
    if (tool) byId("empty").hidden = true;
    this.#showDraft();
  }

  #showDraft() {
    const isFence = this.#tool === "fence";
    byId("hint").hidden = this.#tool === null;
    setText(byId("hint-text"), isFence ? "Click each corner." : "Click where it should be.");
    Object.assign(byId("finish"), { hidden: !isFence, disabled: this.scene.draft.length < 3 });
    this.scene.redraw();
  }

  /** @param {Pair} pixel */
  #click(pixel) {
    const { camera, draft } = this.scene;
    if (this.#tool === null) {
      const query = this.scene.queryAt(pixel);
      return query ? this.actions.toggle(query.id) : this.#hover(pixel);
    }
    const isAt = (/** @type {Pair} */ place) => {
      const [x, y] = camera.toScreen(place);
      return Math.hypot(x - pixel[0], y - pixel[1]) < 10;
    };
    // Clicking the first corner again closes the fence, and so does a double click.
    if (draft.length >= 3 && [draft[0], draft[draft.length - 1]].some(isAt)) return this.#finish();
    const [x, y] = camera.toPlace(pixel);
    // Longitudes stay beside the first corner's, which keeps a fence across the antimeridian in one piece.
    draft.push([camera.onGlobe ? x - 360 * Math.round((x - (draft[0]?.[0] ?? 0)) / 360) : x, y]);
    return this.#tool === "query" ? this.#finish() : this.#showDraft();
  }

  async #finish() {
    const { draft } = this.scene;
    const shift = this.scene.camera.onGlobe && draft.some(([x]) => x < -180) ? 360 : 0;
    const ring = [...draft, draft[0]].map(([x, y]) => [x + shift, y]);
    this.scene.redraw();
    await this.actions.add(
      this.#tool === "query" ? { type: "Point", coordinates: draft[0] } : { type: "Polygon", coordinates: [ring] },
    );
    this.#take(null);
  }
}
