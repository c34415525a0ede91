// The form that adds a query.

import { Refused, addQuery } from "./api.js";
import { byId, make } from "./dom.js";

/** @import { Job, Query } from "./api.js" */

const field = (/** @type {string} */ name) => byId(`query-${name}`, HTMLInputElement);

/**
 * Gives the new query's id, or null if the user gives up.
 * @param {Job} job
 * @param {Query[]} others
 * @param {{type: string, coordinates: unknown} | null} geometry Null if there is no map, so the position is typed.
 * @returns {Promise<string | null>}
 */
export function askForQuery(job, others, geometry) {
  const [dialog, form] = [byId("editor", HTMLDialogElement), byId("editor-form", HTMLFormElement)];
  const kind = geometry?.type === "Polygon" ? "fence" : "query";
  const taken = new Set(others.map(({ id }) => id));
  let number = 1;
  while (taken.has(`${kind} ${number}`)) number++;

  form.reset();
  byId("editor-title").textContent = `New ${kind}`;
  byId("editor-error").textContent = "";
  field("id").value = `${kind} ${number}`;
  byId("position-label").hidden = geometry !== null;
  byId("position-name").textContent = job.space === "text" ? "Text" : "Vector";
  field("position").required = geometry === null;
  byId("k-label").hidden = job.onlyRanges;
  field("k").value = kind === "query" && !job.onlyRanges ? "5" : "";
  field("radius").placeholder = job.space === "globe" ? "such as 2km" : "optional";
  const extras = job.fields.map((name) => ({ name, input: make("input", "") }));
  byId("query-fields").replaceChildren(...extras.map(({ name, input }) => make("label", "", name, input)));

  return new Promise((resolve) => {
    byId("editor-cancel").onclick = () => dialog.close();
    dialog.onclose = () => resolve(null);
    form.onsubmit = async (event) => {
      event.preventDefault();
      const properties = Object.fromEntries([
        ...["k", "radius", "where"].map((name) => [name, field(name).value]),
        ...extras.map(({ name, input }) => [name, input.value]),
      ].filter(([, value]) => value !== ""));
      const typed = { [job.space === "text" ? "text" : "vector"]: field("position").value, ...properties };
      try {
        await addQuery(field("id").value, geometry ? { type: "Feature", geometry, properties } : typed);
        resolve(field("id").value);
        dialog.close();
      } catch (error) {
        const reason = error instanceof Refused ? error.message : "the server does not answer";
        byId("editor-error").textContent = `Not added: ${reason}.`;
      }
    };
    dialog.showModal();
    field("id").select();
  });
}
