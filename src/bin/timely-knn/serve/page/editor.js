// The form that adds a query, or edits one.

import { Refused, deleteQuery, putQuery, refusalOf } from "./api.js";
import { byId, make, setText, tell } from "./dom.js";

/** @import { Job, Query } from "./api.js" */

/** @typedef {Record<string, any>} Definition A query as the server takes it. One with an id stands already. */

const field = (/** @type {string} */ name) => byId(`query-${name}`, HTMLInputElement);

/**
 * Gives the query's id once it is saved, or null if the user gives up.
 * @param {Job} job
 * @param {Query[]} others
 * @param {Definition} given A new one has at most a geometry, or a point to follow.
 * @returns {Promise<string | null>}
 */
export function askForQuery(job, others, given) {
  const [dialog, form, save] = [byId("editor", HTMLDialogElement), byId("editor-form", HTMLFormElement), byId("save", HTMLButtonElement)];
  const [isNew, members] = [given.id === undefined, { ...(given.properties ?? given) }];
  const shape = `${(given.geometry ?? given).type}`;
  const kind = shape.endsWith("Polygon") ? "fence" : shape.endsWith("LineString") ? "gate" : "query";
  const [taken, typed] = [new Set(others.map(({ id }) => id)), job.space === "text" ? "text" : "vector"];
  let number = 1;
  while (taken.has(`${kind} ${number}`)) number++;

  /** @type {Map<string, HTMLInputElement>} */
  const inputs = new Map(["k", "radius", "where"].map((name) => [name, field(name)]));
  const extras = job.fields.map((name) => make("label", "", name, inputs.set(name, make("input", "")).get(name) ?? ""));
  const hasPosition = (job.space === "text" || job.space === "vectors") && (isNew ? !given.follow : typed in members);
  if (hasPosition) inputs.set(typed, field("position"));
  // A new query gets the limit that it shows, whatever the server's default is.
  /** @type {Record<string, unknown>} */
  const defaults = isNew && kind !== "query" ? {} : { k: job.k ?? (isNew && !job.radius ? 5 : null), radius: job.radius };
  for (const [name, input] of inputs) {
    const spellings = Object.keys(members).filter((other) => other.toLowerCase() === name);
    const value = spellings.map((other) => members[other]).at(0) ?? defaults[name] ?? "";
    input.value = value === "none" ? "" : typeof value === "string" ? value : JSON.stringify(value);
    for (const other of spellings) delete members[other];
  }
  byId("query-fields").replaceChildren(...extras);
  setText(byId("editor-title"), `${isNew ? "New" : "Edit the"} ${kind}`);
  setText(byId("editor-error"), "");
  setText(byId("position-name"), job.space === "text" ? "Text" : "Vector");
  Object.assign(field("id"), { value: given.id ?? `${kind} ${number}`, readOnly: !isNew });
  Object.assign(save, { textContent: isNew ? "Add" : "Save", disabled: false });
  [byId("position-label").hidden, field("position").required] = [!hasPosition, hasPosition];
  field("radius").placeholder = job.space === "globe" ? "none, or such as 2km" : "none";

  let isSuggested = isNew;
  const showLimit = () => setText(byId("editor-limit"), limitInWords(field("k").value, field("radius").value, kind));
  form.oninput = ({ target }) => {
    if (target === field("radius") && isSuggested) field("k").value = "";
    isSuggested &&= target !== field("k") && target !== field("radius");
    showLimit();
  };
  showLimit();

  /** @returns {Definition} */
  function definition() {
    const nones = Object.entries({ k: job.k, radius: job.radius }).filter(([, value]) => value !== null);
    const values = [...inputs].map(([name, input]) => [name, input.value]).filter(([, value]) => value !== "");
    const all = { ...members, ...Object.fromEntries([...nones.map(([name]) => [name, "none"]), ...values]) };
    if (/^\d+$/.test(all.k)) all.k = Number(all.k);
    return given.properties ? { ...given, properties: all } : all;
  }

  return new Promise((resolve) => {
    let [isOpen, isInDoubt] = [true, false];
    byId("editor-cancel").onclick = () => dialog.close();
    dialog.onclose = () => {
      if (save.disabled && isOpen) tell("It was already sent. It is undone as soon as the server confirms it.");
      isOpen = false;
      resolve(null);
    };
    form.onsubmit = async (event) => {
      event.preventDefault();
      const id = field("id").value;
      if (kind === "query" && field("k").value + field("radius").value === "") return setText(byId("editor-error"), "Give a k, a radius or both.");
      Object.assign(save, { disabled: true, textContent: "Waiting for the server…" });
      setText(byId("editor-error"), "");
      try {
        const unknown = await putQuery(id, definition(), isNew);
        if (!isOpen) return await (isNew ? deleteQuery(id) : putQuery(id, given, false)).then(() => tell(`"${id}" is undone.`));
        tell(unknown.length === 0 ? "" : `No point has had "${unknown.join('" or "')}", so "${id}" may match nothing. Check the name. A text needs single quotes, as in '${unknown[0]}'.`);
        isOpen = false;
        resolve(id);
        dialog.close();
      } catch (error) {
        if (!isOpen) return tell(refusalOf(error) ? "" : `The server did not confirm that "${id}" is undone. Check the list.`);
        const [refusal, done] = [refusalOf(error), isNew ? "added" : "saved"];
        const isOurs = isInDoubt && error instanceof Refused && error.status === 412;
        const doubt = isOurs ? "A query has this id now. It may be the one that you sent." : `The server did not confirm it, so it may or may not be ${done}.`;
        setText(byId("editor-error"), refusal && !isOurs ? `Not ${done}: ${refusal}.` : doubt);
        Object.assign(save, { disabled: false, textContent: isNew ? "Add" : "Save" });
        isInDoubt ||= !refusal;
      }
    };
    dialog.showModal();
    field(isNew ? "id" : "k").select();
  });
}

/**
 * @param {string} k
 * @param {string} radius
 * @param {string} kind
 */
function limitInWords(k, radius, kind) {
  const range = radius ? `within ${radius}` : k ? "at any distance" : { fence: "inside it", gate: "that touch it" }[kind];
  return range ? `Asks for ${k ? `the ${k} nearest` : "all"} points ${range}.` : "Asks for nothing yet.";
}
