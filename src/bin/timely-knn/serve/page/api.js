// The server's routes, and its token.

/**
 * @typedef {[number, number]} Pair x and y, or a longitude and a latitude.
 * @typedef {[number, number, number, number]} Box The least x and y, and then the greatest.
 * @typedef {string | number} Time
 * @typedef {Record<string, string | number>} Row A row of a stream.
 *
 * @typedef {object} Query
 * @property {string} id
 * @property {number | null} k
 * @property {number | null} radius
 * @property {string | null} where
 * @property {Pair[]} points
 * @property {Pair[][]} lines
 * @property {Pair[][]} rings
 * @property {string} preview Its position in words, if there is no map.
 *
 * @typedef {{point: string, distance: number, at: Pair | null, preview: string, kept: string[]}} Neighbor
 * @typedef {{query: Query, found: number, neighbors: Neighbor[]}} Answer
 *
 * @typedef {object} Job What stays the same while a server runs.
 * @property {string} metric
 * @property {"globe" | "plane" | "vectors" | "text"} space
 * @property {boolean} takesPoints
 * @property {boolean} takesQueries
 * @property {boolean} takesShapes
 * @property {boolean} onlyRanges
 * @property {string[]} fields The attributes that the flags read from each query.
 * @property {string | null} tiles
 * @property {string | null} credit
 *
 * @typedef {object} Facts
 * @property {Job} job
 * @property {Time | null} time
 * @property {number} livePoints
 * @property {number} liveQueries
 * @property {boolean} pointsCut Some points of the box were left out.
 * @property {Box | null} bounds
 * @property {{version: string, cut: boolean, list: Query[]} | null} queries Null if they are those that we have.
 * @property {Answer[]} answers
 * @property {[string, string, string[]][]} table Ids, previews and kept attributes, if there is no map.
 * @property {Row[]} rows Newest first.
 *
 * @typedef {Facts & {xy: Float64Array, idOf: (point: number) => string}} State
 */

const TOKEN_KEY = "timely-knn token";

export class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function request(method, path, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const signal = AbortSignal.timeout(20_000);
  const response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new Refused(response.status, reply.error ?? `the server answered ${response.status}`);
}

/** @param {string} id */
const pathOf = (id) => `queries/${encodeURIComponent(id)}`;

/**
 * Refuses an id that is taken, since the server would replace that query.
 * @param {string} id
 * @param {object} query
 */
export async function addQuery(id, query) {
  const taken = await request("GET", pathOf(id)).catch((error) => {
    if (!(error instanceof Refused && error.status === 404)) throw error;
  });
  if (taken) throw new Refused(409, "there is a query with this id already");
  await request("PUT", pathOf(id), query);
}

/** @param {string} id */
export const deleteQuery = (id) => request("DELETE", pathOf(id));

/**
 * `serve/map/state.rs` has the layout.
 * @param {{box: Box | null, selected: string[], have: string}} wanted
 * @returns {Promise<State>}
 */
export async function loadState({ box, selected, have }) {
  const parameters = new URLSearchParams([["have", have], ...selected.map((id) => ["select", id])]);
  if (box) parameters.set("box", box.join(","));
  const bytes = await (await request("GET", `map/state?${parameters}`)).arrayBuffer();
  const [count, factsLength] = new Uint32Array(bytes, 0, 2);
  const factsAt = 8 + 16 * count;
  /** @type {(from: number, length?: number) => any} */
  const json = (from, length) => JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, from, length)));
  /** @type {string[] | undefined} Parsing them costs more than all else, and few are ever shown. */
  let ids;
  return {
    ...json(factsAt, factsLength),
    xy: new Float64Array(bytes, 8, 2 * count),
    idOf: (point) => (ids ??= json(factsAt + factsLength))[point],
  };
}
