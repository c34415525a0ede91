// Asks the server for its state again and again, and hands each reply to the map and the tables.

import { Refused, definitionOf, deleteQuery, hasToken, loadState, refusalOf, setToken } from "./api.js";
import { showCard } from "./card.js";
import { byId, setText, tell } from "./dom.js";
import { askForQuery } from "./editor.js";
import { Events } from "./events.js";
import { counted, moment } from "./format.js";
import { Panel } from "./panel.js";
import { followSearch } from "./search.js";
import { Stage } from "./stage.js";

/** @import { Job, Match, State } from "./api.js" */

const COLOURS = ["choice-0", "choice-1", "choice-2", "choice-3"];
const LEAST_PAUSE_MS = 400;
/** A reply that takes longer than this leaves the page out of date, and the page says so. */
const PATIENCE_MS = 2000;
const RETRY_MS = 1500;
/** A reply takes the job's own time, so the page then waits this many times as long. */
const COURTESY = 6;

/** @type {Map<string, string>} Each selected query's colour, oldest first. */
const selected = new Map();
/** @type {string | null} The point whose card is open. */
let opened = null;
/** @type {Match | null} What the map goes to, once a reply has told where that is. */
let sought = null;
/** How long the latest reply took. */
let took = 0;
/** @type {Job | undefined} */
let job;
/** @type {Stage | undefined} */
let stage;
/** The version of the queries that the page has, and the box that they are from if they are not all. */
let have = { version: "", box: /** @type {string | null} */ (null) };
/** How often the user has done something that needs a fresh reply. */
let changes = 0;
let wake = () => {};

function refresh() {
  changes++;
  wake();
}

/** @param {string} id */
function toggle(id) {
  if (!selected.delete(id)) {
    if (selected.size === COLOURS.length) selected.delete([...selected.keys()][0]);
    selected.set(id, COLOURS.filter((colour) => ![...selected.values()].includes(colour))[0]);
  }
  panel.redraw();
  stage?.scene.redraw();
  refresh();
}

/** @param {string} id */
function choose(id) {
  sought = { kind: "query", id };
  return selected.has(id) ? refresh() : toggle(id);
}

/** @param {string | null} id */
function open(id) {
  // Under --self a point is a query too, so its neighbours come and go with its card.
  if (job && !job.takesQueries) {
    if (opened !== null && selected.has(opened)) toggle(opened);
    if (id !== null && !selected.has(id)) toggle(id);
  }
  opened = id;
  refresh();
}

/**
 * Gives whether it was saved.
 * @param {import("./editor.js").Definition} definition
 */
async function save(definition) {
  const id = job && (await askForQuery(job, panel.queries, definition));
  if (id && !selected.has(id)) toggle(id);
  return Boolean(id);
}

const events = new Events(selected, { open, refresh });
const panel = new Panel(selected, {
  toggle,
  choose,
  open,
  edit: (id) => definitionOf(id).then(save, () => tell(`"${id}" cannot be read from the server.`)),
  remove(id) {
    if (!confirm(`Delete the query "${id}"?`)) return;
    const doubt = `The server did not confirm it, so "${id}" may or may not be deleted.`;
    deleteQuery(id).then(refresh, (error) => tell(refusalOf(error) ? `Not deleted: ${refusalOf(error)}.` : doubt));
  },
});
followSearch((match) => {
  sought = match;
  return match.kind === "query" ? choose(match.id) : open(match.id);
});
byId("new-query").onclick = () => save({});
byId("follow").onclick = () => save({ follow: opened });
byId("card-close").onclick = () => open(null);

/**
 * @param {string} status
 * @param {"good" | "bad" | ""} mood
 * @param {string} [problem]
 */
function setStatus(status, mood, problem = "") {
  setText(byId("status"), status);
  setText(byId("problem"), problem);
  byId("status").className = mood;
  byId("problem").hidden = problem === "";
  byId("main").classList.toggle("stale", mood !== "good");
}

/** @param {State} state */
function show(state) {
  if (!job) {
    job = state.job;
    const hasMap = job.space === "globe" || job.space === "plane";
    byId("main").hidden = false;
    byId("main").classList.toggle("tables", !hasMap);
    byId("new-query").hidden = !job.takesQueries;
    byId("demo").hidden = !job.isDemo;
    const add = (/** @type {object} */ geometry) => save({ type: "Feature", geometry, properties: {} });
    if (hasMap) stage = new Stage(job, selected, { toggle, open, add, refresh });
  } else if (JSON.stringify(job) !== JSON.stringify(state.job)) {
    // Another job has taken this address.
    return location.reload();
  }
  setStatus("Live", "good");
  const queries = job.takesQueries ? counted(state.liveQueries, "query", "queries") : "each is a query";
  const counts = [counted(state.livePoints, "point"), queries, job.metric];
  setText(byId("counts"), counts.join(" · "));
  setText(byId("time"), state.time === null ? "" : moment(state.time));
  stage?.show(state);
  panel.show(state);
}

/** @returns {Promise<void>} */
function askForToken() {
  const [dialog, input] = [byId("login", HTMLDialogElement), byId("token", HTMLInputElement)];
  setStatus("Locked", "");
  setText(byId("login-error"), hasToken() ? "That token is wrong." : "");
  input.value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve();
    byId("login-form").onsubmit = (event) => {
      event.preventDefault();
      setToken(input.value.trim());
      dialog.close();
    };
  });
}

/** Gives how long to wait before the next. */
async function poll() {
  const [start, box, target] = [performance.now(), stage?.box()?.join(","), sought];
  const wanted = {
    box: box ? [box] : [],
    select: [...selected.keys()],
    point: opened === null ? [] : [opened],
    rows: events.wanted(),
    have: [null, `${box}`].includes(have.box) ? [have.version] : [],
  };
  const isLive = byId("status").className === "good";
  const late = setTimeout(() => isLive && setStatus("Waiting", "", "The server is slow to answer, so this is out of date."), PATIENCE_MS);
  let state;
  try {
    state = await loadState(wanted).finally(() => clearTimeout(late));
  } catch (error) {
    if (!(error instanceof Refused)) setStatus("Disconnected", "bad", "The server does not answer. Trying again…");
    else if (error.status === 401) return askForToken().then(() => 0);
    else setStatus("Error", "bad", `The server says: ${error.message}. Trying again…`);
    return RETRY_MS;
  }
  // One slow reply says that the server stood still, and not that replies are costly.
  const pause = Math.max(COURTESY * Math.min(took, (took = performance.now() - start)), LEAST_PAUSE_MS);
  if (state.queries) have = { version: state.queries.version, box: state.queries.cut ? `${box}` : null };
  for (const id of wanted.select) if (!state.answers.some(({ query }) => query.id === id)) selected.delete(id);
  show(state);
  events.show(state, wanted.rows);
  if (wanted.point.at(0) === (opened ?? undefined)) {
    const isNew = opened !== null && byId("card-title").textContent !== opened;
    showCard(opened, state.card, state.job, state.job.takesQueries ? choose : open);
    if (isNew) byId("card").scrollIntoView({ block: "nearest" });
  }
  if (target && target === sought) {
    sought = null;
    stage?.goTo(target, state);
  }
  return pause;
}

document.addEventListener("visibilitychange", refresh);
for (;;) {
  const before = changes;
  const pause = document.hidden ? 60_000 : await poll();
  if (changes === before) {
    await new Promise((resolve) => {
      wake = () => resolve(null);
      setTimeout(wake, pause);
    });
  }
}
