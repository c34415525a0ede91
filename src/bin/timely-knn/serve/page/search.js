// The box that finds a query or a point by its id, on the server.

import { find } from "./api.js";
import { byId, make, setList, setText } from "./dom.js";
import { whole } from "./format.js";

const TYPING_MS = 200;

/** @param {(match: import("./api.js").Match) => void} choose */
export function followSearch(choose) {
  const [input, results, list] = [byId("search", HTMLInputElement), byId("results"), byId("matches")];
  let typing = 0;

  /** @param {import("./api.js").Match} match */
  function pick(match) {
    [input.value, results.hidden] = ["", true];
    choose(match);
  }

  async function look() {
    const text = input.value;
    const reply = text === "" ? null : await find(text).catch(() => null);
    if (text !== input.value) return;
    const { found, matches } = reply ?? { found: 0, matches: [] };
    setList(list, matches, (match) => {
      const row = make("button", "", make("span", "name", match.id), make("span", "note", match.kind));
      return make("li", "", Object.assign(row, { onclick: () => pick(match) }));
    });
    const some = found > matches.length ? `${matches.length} of ${whole(found)}. Type more of the id.` : "";
    setText(byId("matches-note"), !reply ? "The server does not answer." : found === 0 ? "No id has that in it." : some);
    results.hidden = text === "";
    return matches;
  }

  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(look, TYPING_MS);
  };
  input.onkeydown = async ({ key }) => {
    if (key === "Enter") (await look())?.slice(0, 1).forEach(pick);
  };
}
