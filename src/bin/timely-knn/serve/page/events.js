// The list of the latest rows.

import { button, byId, make, setList, setText } from "./dom.js";
import { clock, counted, distance, whole } from "./format.js";

/** @import { Row, State } from "./api.js" */

/** @type {Record<string, string | undefined>} The other causes speak for themselves. */
const CAUSES = { moved: "", new: "new point", query: "the query changed" };

export class Events {
  #only = byId("only-selected", HTMLInputElement);
  #isPaused = false;
  /** The queries whose rows are listed. */
  #shown = "";

  /**
   * @param {Map<string, string>} selected
   * @param {{open: (point: string) => void, refresh: () => void}} actions
   */
  constructor(selected, actions) {
    this.selected = selected;
    this.actions = actions;
    this.#only.onchange = actions.refresh;
    byId("pause").onclick = () => this.#pause(!this.#isPaused);
  }

  /** The queries whose rows are wanted. None stands for all. */
  wanted() {
    return this.#only.checked ? [...this.selected.keys()] : [];
  }

  /**
   * @param {State} state
   * @param {string[]} queries Those that its rows are of.
   */
  show({ rows, rowsCut, job }, queries) {
    byId("only-label").hidden = this.selected.size === 0;
    if (this.#shown !== JSON.stringify(queries)) this.#pause(false);
    if (this.#isPaused) return;
    this.#shown = JSON.stringify(queries);
    setList(byId("events"), rows, (row) => this.#item(row, job.space === "globe"));
    const some = rowsCut ? `Only the latest ${rows.length} are listed.` : "";
    setText(byId("events-note"), rows.length === 0 ? "None lately. Changes to the answers appear here." : some);
  }

  /** @param {boolean} isPaused */
  #pause(isPaused) {
    this.#isPaused = isPaused;
    Object.assign(byId("pause"), { ariaPressed: `${isPaused}`, textContent: isPaused ? "Resume" : "Pause" });
  }

  /**
   * @param {Row} row
   * @param {boolean} inMetres
   */
  #item(row, inMetres) {
    /** @type {(kind: string, what: (Node | string)[], details: unknown[]) => HTMLElement} */
    const item = (kind, what, details) => {
      const cells = Object.entries(row).filter(([name, value]) => name.includes(".") && value !== "" && value !== null);
      const more = [...details, ...cells.map(([name, value]) => `${name.replace(/^point\./, "")}: ${value}`)];
      const [time, note] = [make("span", "note", clock(row.time ?? "")), make("span", "details note", more.filter(Boolean).join(" · "))];
      return make("li", "", make("span", `kind ${kind}`, kind), make("span", "", ...what), time, note);
    };
    const query = make("bdi", "", `${row.query}`);
    if ("added" in row) return item("tick", [`${whole(Number(row.added))} joined, ${whole(Number(row.removed))} left`], []);
    if ("found" in row) return item("count", [query], [row.found === null ? "deleted" : counted(Number(row.found), "point")]);

    const kind = String(row.event ?? (Number(row.diff) > 0 ? "joins" : "leaves"));
    const label = kind === "exit" || kind === "leaves" ? "was at" : row.closest_at || kind === "cross" ? "closest" : "distance";
    return item(kind, [button(`${row.point}`, () => this.actions.open(`${row.point}`), "link"), " · ", query], [
      row.side && `to the ${row.side}`,
      row.distance !== 0 && `${label} ${distance(Number(row.distance), inMetres)}`,
      row.closest_at && `${row.distance === 0 ? "arrives " : ""}at ${clock(row.closest_at)}`,
      CAUSES[`${row.cause}`] ?? row.cause,
    ]);
  }
}
