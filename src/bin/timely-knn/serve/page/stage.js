// The map with its buttons: moving about, selecting, placing a query and drawing a fence.

import { hasToken } from "./api.js";
import { byId, setText } from "./dom.js";
import { counted, whole } from "./format.js";
import { followGestures } from "./gestures.js";
import { Scene } from "./scene.js";

/** @import { Job, Match, Pair, State } from "./api.js" */

/**
 * @typedef {object} StageActions
 * @property {(id: string) => void} toggle
 * @property {(point: string) => void} open
 * @property {(geometry: {type: string, coordinates: unknown}) => Promise<boolean>} add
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
    byId("undo").onclick = () => this.#undo();
    addEventListener("keydown", ({ key, target }) => {
      if (document.querySelector("dialog[open]") || target instanceof HTMLInputElement) return;
      if (key === "Escape") this.#take(null);
      if (key === "Backspace") this.#undo();
    });
    byId("legend-track").hidden = byId("legend-closest").hidden = !job.looksAhead;
    byId("legend-sides").hidden = !job.hasCrossings;

    const record = camera.onGlobe ? '"lat":48.2,"lon":16.4' : '"x":3,"y":4';
    const command = [`curl ${new URL("points", location.href)}`, "-H 'Content-Type: application/json'"];
    if (hasToken()) command.push('-H "Authorization: Bearer $TIMELY_KNN_TOKEN"');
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
    const extent = this.#steered ? null : this.scene.extent(state.bounds);
    if (extent && (first || !this.scene.camera.suits(extent))) this.scene.camera.fit(extent);
    byId("empty").hidden = state.livePoints + state.liveQueries > 0 || this.#tool !== null;
    const shown = `${whole(state.xy.length / 2)} of ${counted(state.livePoints, "point")}`;
    const cut = state.pointsCut && `${shown}: zoom in for all`;
    const none = state.livePoints === 0 && state.liveQueries > 0 && "No live points";
    const strays = state.strays > 0 && `${counted(state.strays, "point")} far from the rest`;
    setText(byId("footnote"), [cut, none, strays, this.scene.tiles && state.job.credit].filter(Boolean).join(" · "));
    this.#hover(this.#pointer);
  }

  moved() {
    this.#steered = true;
    this.#hover(null);
    this.scene.redraw();
    clearTimeout(this.#settling);
    this.#settling = setTimeout(this.actions.refresh, 150);
  }

  /**
   * @param {Match} target
   * @param {State} state A reply that was asked about it.
   */
  goTo({ kind, id }, { answers, card }) {
    const answer = answers.find(({ query }) => query.id === id);
    if (kind === "query" ? !answer : !card?.at) return;
    this.scene.goTo(answer, kind === "point" ? card?.at : null);
    this.moved();
  }

  #undo() {
    this.scene.draft.pop();
    this.#showDraft();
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
    setText(tooltip, this.#state.ids()[found.point]);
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
    setText(byId("hint-text"), isFence ? (this.scene.job.hasCrossings ? "Click each corner. Two make a gate." : "Click each corner.") : "Click where it should be.");
    Object.assign(byId("finish"), { hidden: !isFence, disabled: this.scene.draft.length < (this.scene.job.hasCrossings ? 2 : 3) });
    Object.assign(byId("undo"), { hidden: !isFence, disabled: this.scene.draft.length === 0 });
    this.scene.redraw();
  }

  /** @param {Pair} pixel */
  #click(pixel) {
    const { camera, draft } = this.scene;
    if (this.#tool === null) {
      const [marked, dot] = [this.scene.markerAt(pixel), this.scene.dots.near(camera, pixel, 10)];
      if (dot && !marked && this.#state) return this.actions.open(this.#state.ids()[dot.point]);
      const query = marked ?? this.scene.shapeAt(pixel);
      return query && this.actions.toggle(query.id);
    }
    const isAt = (/** @type {Pair} */ place) => {
      const [x, y] = camera.toScreen(place);
      return Math.hypot(x - pixel[0], y - pixel[1]) < 10;
    };
    // Clicking the first corner again closes the fence, and so does a double click.
    if (draft.length >= 3 && [draft[0], draft[draft.length - 1]].some(isAt)) return this.#finish();
    if (draft.some(isAt)) return;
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
    const fence = draft.length === 2 ? { type: "LineString", coordinates: ring.slice(0, 2) } : { type: "Polygon", coordinates: [ring] };
    const isSaved = await this.actions.add(this.#tool === "query" ? { type: "Point", coordinates: draft[0] } : fence);
    // Leaving the form goes back to the drawing, which may have taken long.
    if (isSaved || this.#tool === "query") this.#take(null);
  }
}
