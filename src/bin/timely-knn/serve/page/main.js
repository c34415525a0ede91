// Asks the server for its state again and again, and hands each reply to the map and the tables.

import { Refused, deleteQuery, hasToken, loadState, setToken } from "./api.js";
import { byId, setText } from "./dom.js";
import { askForQuery } from "./editor.js";
import { counted, moment } from "./format.js";
import { Panel } from "./panel.js";
import { Stage } from "./stage.js";

/** @import { Job, State } from "./api.js" */

const COLOURS = ["choice-0", "choice-1", "choice-2", "choice-3"];
const LEAST_PAUSE_MS = 400;
const RETRY_MS = 1500;
/** A reply takes the job's own time, so the page then waits this many times as long. */
const COURTESY = 6;

/** @type {Map<string, string>} Each selected query's colour, oldest first. */
const selected = new Map();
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

/** @param {Parameters<typeof askForQuery>[2]} geometry */
async function add(geometry) {
  const id = job && (await askForQuery(job, panel.queries, geometry));
  if (id) toggle(id);
}

const panel = new Panel(selected, {
  toggle,
  choose(query) {
    if (!selected.has(query.id)) {
      stage?.scene.reveal(query);
      stage?.moved();
    }
    toggle(query.id);
  },
  remove(id) {
    if (!confirm(`Delete the query "${id}"?`)) return;
    deleteQuery(id).then(refresh, (error) => alert(`Not deleted: ${error.message}.`));
  },
});
byId("new-query").onclick = () => add(null);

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
    if (hasMap) stage = new Stage(job, selected, { toggle, add, refresh });
  } else if (JSON.stringify(job) !== JSON.stringify(state.job)) {
    // Another job has taken this address.
    return location.reload();
  }
  setStatus("Live", "good");
  const counts = [counted(state.livePoints, "point"), counted(state.liveQueries, "query", "queries"), job.metric];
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
  const [start, box, asked] = [performance.now(), stage?.box() ?? null, [...selected.keys()]];
  let state;
  try {
    state = await loadState({ box, selected: asked, have: [null, `${box}`].includes(have.box) ? have.version : "" });
  } catch (error) {
    if (!(error instanceof Refused)) setStatus("Disconnected", "bad", "The server does not answer. Trying again…");
    else if (error.status === 401) return askForToken().then(() => 0);
    else setStatus("Error", "bad", `The server says: ${error.message}. Trying again…`);
    return RETRY_MS;
  }
  const pause = Math.max(COURTESY * (performance.now() - start), LEAST_PAUSE_MS);
  if (state.queries) have = { version: state.queries.version, box: state.queries.cut ? `${box}` : null };
  for (const id of asked) if (!state.answers.some(({ query }) => query.id === id)) selected.delete(id);
  show(state);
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
