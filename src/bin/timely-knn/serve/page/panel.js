// The tables: the queries, the selected ones' answers, the latest events and, without a map, some points.

import { byId, make, setList, setText } from "./dom.js";
import { clock, counted, distance, question, whole } from "./format.js";

/** @import { Answer, Query, Row, State } from "./api.js" */

/**
 * @typedef {object} PanelActions
 * @property {(query: Query) => void} choose
 * @property {(id: string) => void} toggle
 * @property {(id: string) => void} remove
 */

const BY_NAME = new Intl.Collator(undefined, { numeric: true });
const QUERIES_LISTED = 200;
const NEIGHBORS_LISTED = 100;
/** @type {Record<string, string | undefined>} The other causes speak for themselves. */
const CAUSES = { moved: "", new: "new point", query: "the query changed" };

export class Panel {
  /** @type {Query[]} */
  queries = [];
  /** @type {State | undefined} */
  #state;
  #filter = byId("filter", HTMLInputElement);

  /**
   * @param {Map<string, string>} selected
   * @param {PanelActions} actions
   */
  constructor(selected, actions) {
    this.selected = selected;
    this.actions = actions;
    this.#filter.oninput = () => this.redraw();
    const pause = byId("pause");
    pause.onclick = () => {
      pause.ariaPressed = `${pause.ariaPressed !== "true"}`;
      pause.textContent = pause.ariaPressed === "true" ? "Resume" : "Pause";
      this.redraw();
    };
  }

  /** @param {State} state */
  show(state) {
    this.#state = state;
    if (state.queries) this.queries = state.queries.list.toSorted((a, b) => BY_NAME.compare(a.id, b.id));
    this.redraw();
  }

  redraw() {
    if (!this.#state) return;
    const { job, answers, table, rows, livePoints } = this.#state;
    const inMetres = job.space === "globe";
    this.#showQueries(this.#state, inMetres);
    this.#showAnswers(answers, inMetres, job.takesQueries);

    setList(byId("points"), table, ([id, preview, kept]) =>
      make("tr", "", make("td", "", id), make("td", "note", [preview, ...kept].join(" · "))),
    );
    const some = table.length < livePoints ? `The first ${whole(table.length)} of ${whole(livePoints)}, by id.` : "";
    setText(byId("points-note"), livePoints === 0 ? "No points yet. They appear here as they come." : some);

    if (byId("pause").ariaPressed === "true") return;
    setText(byId("events-title"), this.selected.size > 0 ? "Events of the selection" : "Events");
    setList(byId("events"), rows, (row) => eventItem(row, inMetres));
    setText(byId("events-note"), rows.length === 0 ? "None lately. Changes to the answers appear here." : "");
  }

  /**
   * @param {State} state
   * @param {boolean} inMetres
   */
  #showQueries({ job, liveQueries }, inMetres) {
    const wanted = this.#filter.value.toLowerCase();
    const listed = this.queries.filter(({ id }) => id.toLowerCase().includes(wanted)).slice(0, QUERIES_LISTED);
    const items = listed.map((query) => ({
      id: query.id,
      asks: question(query, inMetres),
      isShape: query.radius !== null || query.rings.length + query.lines.length > 0,
      colour: this.selected.get(query.id),
    }));
    const [list, focused] = [byId("queries"), document.activeElement];
    const focusedAt = [...list.children].findIndex((item) => item.contains(focused));
    setList(list, items, ({ id, asks, isShape, colour }) => {
      const mark = make("span", isShape ? "mark shape" : "mark");
      const button = make("button", "", mark, make("span", "name", id), make("span", "note", asks));
      if (colour) button.style.setProperty("--choice", `var(--${colour})`);
      Object.assign(button, { ariaPressed: `${colour !== undefined}`, title: `${id}: ${asks}` });
      button.onclick = () => this.queries.filter((query) => query.id === id).forEach(this.actions.choose);
      return make("li", "", button);
    });
    if (!focused?.isConnected) list.children[focusedAt]?.querySelector("button")?.focus();

    this.#filter.hidden = liveQueries <= 20 && wanted === "";
    const none = job.takesQueries ? "None yet. Add one to see its neighbours." : "Each point is a query.";
    const some = listed.length < liveQueries ? `${whole(listed.length)} of ${whole(liveQueries)} are listed.` : "";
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
      const [remove, close] = [make("button", "", "Delete"), make("button", "", "Close")];
      Object.assign(remove, { hidden: !removable, onclick: () => this.actions.remove(id) });
      close.onclick = () => this.actions.toggle(id);
      const head = make("h2", "", make("span", "name", id), remove, close);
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
      setList(body, listed, ({ point, distance: value, preview, kept }) => {
        const details = make("td", "note", [preview, ...kept].filter(Boolean).join(" · "));
        return make("tr", "", make("td", "", point), details, make("td", "number", distance(value, inMetres)));
      });
    }
  }
}

/**
 * @param {Row} row
 * @param {boolean} inMetres
 */
function eventItem(row, inMetres) {
  const time = make("span", "note", clock(row.time));
  if ("added" in row) {
    const counts = `${whole(Number(row.added))} joined, ${whole(Number(row.removed))} left`;
    return make("li", "", make("span", "kind", "tick"), make("span", "name", counts), time);
  }
  const kind = String(row.event ?? (Number(row.diff) > 0 ? "joins" : "leaves"));
  const pair = make("span", "name", make("bdi", "", `${row.point}`), " · ", make("bdi", "", `${row.query}`));
  const kept = Object.entries(row).filter(([name, value]) => name.includes(".") && value !== "");
  const details = [
    row.distance === 0 ? "" : (inMetres ? "" : "distance ") + distance(Number(row.distance), inMetres),
    CAUSES[row.cause] ?? row.cause,
    ...kept.map(([name, value]) => `${name.replace(/^point\./, "")}: ${value}`),
  ];
  const more = make("span", "details note name", details.filter(Boolean).join(" · "));
  return make("li", "", make("span", `kind ${kind}`, kind), pair, time, more);
}
