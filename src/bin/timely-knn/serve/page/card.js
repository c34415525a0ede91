// One point's card: its age, its attributes and the answers that hold it.

import { button, byId, make, setList, setText } from "./dom.js";
import { counted, distance, duration } from "./format.js";

/**
 * @param {string | null} id
 * @param {import("./api.js").Card | null} card Null if the point is not live.
 * @param {import("./api.js").Job} job
 * @param {(query: string) => void} choose
 */
export function showCard(id, card, job, choose) {
  byId("card").hidden = id === null;
  byId("follow").hidden = !card || !job.takesQueries;
  setText(byId("card-title"), id ?? "");
  setText(byId("card-note"), card ? `${ageOf(card.age, job.hasDates)} In ${counted(card.queries.length, "answer")}.` : "It is not live.");
  setList(byId("holders"), card?.queries.slice(0, 100) ?? [], ({ query, distance: value }) => {
    const name = make("td", "", button(query, () => choose(query), "link"));
    return make("tr", "", name, make("td", "number", distance(value, job.space === "globe")));
  });
  const cells = Object.entries(card?.point ?? {}).filter(([name]) => name !== "id");
  setList(byId("attributes"), cells, ([name, value]) =>
    make("tr", "", make("td", "note", name), make("td", "", typeof value === "string" ? value : JSON.stringify(value))),
  );
}

/**
 * @param {number | null} age
 * @param {boolean} inSeconds
 */
function ageOf(age, inSeconds) {
  if (age === null) return "Last seen before the server started.";
  return `Last seen ${inSeconds ? duration(age) : counted(age, "tick")} ago.`;
}
