// The tables: the queries, the selected ones' answers and, without a map, some points.

import { button, byId, make, setList, setText } from "./dom.js";
import { clock, counted, distance, question, whole } from "./format.js";

/** @import { Answer, Query, State } from "./api.js" */

/**
 * @typedef {object} PanelActions
 * @property {(id: string) => void} choose
 * @property {(point: string) => void} open
 * @property {(id: string) => void} edit
 * @property {(id: string) => void} toggle
 * @property {(id: string) => void} remove
 */

const BY_NAME = new Intl.Collator(undefined, { numeric: true });
const QUERIES_LISTED = 200;
const NEIGHBORS_LISTED = 100;

export class Panel {
  /** @type {Query[]} */
  queries = [];
  /** @type {State | undefined} */
  #state;

  /**
   * @param {Map<string, string>} selected
   * @param {PanelActions} actions
   */
  constructor(selected, actions) {
    this.selected = selected;
    this.actions = actions;
  }

  /** @param {State} state */
  show(state) {
    this.#state = state;
    if (state.queries) this.queries = state.queries.list.toSorted((a, b) => BY_NAME.compare(a.id, b.id));
    this.redraw();
  }

  redraw() {
    if (!this.#state) return;
    const { job, answers, table, livePoints } = this.#state;
    const inMetres = job.space === "globe";
    this.#showQueries(this.#state, inMetres);
    this.#showAnswers(answers, inMetres, job.takesQueries);

    setList(byId("points"), table, ([id, preview, kept]) =>
      make("tr", "", ...this.#pointCells(id, [...kept, preview])),
    );
    const some = table.length < livePoints ? `The first ${whole(table.length)} of ${whole(livePoints)}, by id.` : "";
    setText(byId("points-note"), livePoints === 0 ? "No points yet. They appear here as they come." : some);
  }

  /**
   * @param {string} id
   * @param {string[]} details
   */
  #pointCells(id, details) {
    return [make("td", "", button(id, () => this.actions.open(id), "link")), make("td", "note", details.filter(Boolean).join(" · "))];
  }

  /**
   * @param {State} state
   * @param {boolean} inMetres
   */
  #showQueries({ job, liveQueries, occupancy }, inMetres) {
    const [listed, counts] = [this.queries.slice(0, QUERIES_LISTED), new Map(occupancy)];
    const items = listed.map((query) => ({
      id: query.id,
      asks: question(query, inMetres),
      count: counts.get(query.id),
      isShape: query.radius !== null || query.rings.length + query.lines.length > 0,
      colour: this.selected.get(query.id),
    }));
    const [list, focused] = [byId("queries"), document.activeElement];
    const focusedAt = [...list.children].findIndex((item) => item.contains(focused));
    setList(list, items, ({ id, asks, count, isShape, colour }) => {
      const mark = make("span", isShape ? "mark shape" : "mark");
      const row = make("button", "", mark, make("span", "name", id), make("span", "note", asks));
      if (count !== undefined) row.append(make("span", "count", whole(count)));
      if (colour) row.style.setProperty("--choice", `var(--${colour})`);
      Object.assign(row, { ariaPressed: `${colour !== undefined}`, title: `${id}: ${asks}` });
      row.onclick = () => (colour ? this.actions.toggle(id) : this.actions.choose(id));
      return make("li", "", row);
    });
    if (!focused?.isConnected) list.children[focusedAt]?.querySelector("button")?.focus();

    const none = job.takesQueries ? "None yet. Add one to see its neighbours." : "Each point is a query. Choose one to see its neighbours.";
    const some = listed.length < liveQueries ? `${whole(listed.length)} of ${whole(liveQueries)} are listed. The search finds any.` : "";
    setText(byId("queries-note"), liveQueries === 0 ? none : some);
  }

  /**
   * The cards stay as answers change, so that a click or a scroll in one is not lost.
   * @param {Answer[]} answers
   * @param {boolean} inMetres
   * @param {boolean} removable
   */
  #showAnswers(answers, inMetres, removable) {
    const [cards, shown] = [byId("answers"), answers.filter(({ query }) => this.selected.has(query.id))];
    const heads = shown.map(({ query: { id } }) => ({ id, colour: this.selected.get(id) }));
    setList(cards, heads, ({ id, colour }) => {
      const changes = removable ? [button("Edit", () => this.actions.edit(id)), button("Delete", () => this.actions.remove(id))] : [];
      const head = make("h2", "", make("span", "title", id), ...changes, button("Close", () => this.actions.toggle(id)));
      const table = make("div", "scroll", make("table", "", make("tbody", "")));
      const card = make("section", "answer", head, make("p", "note"), table);
      card.style.setProperty("--choice", `var(--${colour})`);
      return card;
    });
    for (const [at, { query, found, neighbors }] of shown.entries()) {
      const [note, body] = [cards.children[at].querySelector("p"), cards.children[at].querySelector("tbody")];
      if (!note || !body) continue;
      const listed = neighbors.slice(0, NEIGHBORS_LISTED);
      const count = counted(found, "point") + (listed.length < found ? `, ${listed.length} listed` : "");
      setText(note, [query.preview, question(query, inMetres), count].filter(Boolean).join(" · "));
      setList(body, listed, ({ point, distance: value, closest, preview, kept }) => {
        const cells = this.#pointCells(point, [closest ? `closest at ${clock(closest.time)}` : "", ...kept, preview]);
        return make("tr", "", ...cells, make("td", "number", distance(value, inMetres)));
      });
    }
  }
}
