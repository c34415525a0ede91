// The server's routes, and its token.

/**
 * @typedef {[number, number]} Pair x and y, or a longitude and a latitude.
 * @typedef {[number, number, number, number]} Box The least x and y, and then the greatest.
 * @typedef {string | number} Time
 * @typedef {Record<string, string | number | null>} Row A row of a stream.
 *
 * @typedef {object} Query
 * @property {string} id
 * @property {number | null} k
 * @property {number | null} radius
 * @property {string | null} where
 * @property {string | null} follow The id of the point that it follows.
 * @property {Pair[]} points
 * @property {Pair[][]} lines
 * @property {Pair[][]} rings
 * @property {string} preview Its position in words, if there is no map.
 *
 * @typedef {object} Neighbor
 * @property {string} point
 * @property {number} distance
 * @property {Pair | null} at
 * @property {{time: Time, at: Pair | null, own: Pair | null} | null} closest When it is nearest, and where both are then.
 * @property {string} preview
 * @property {string[]} kept
 *
 * @typedef {object} Card
 * @property {Record<string, unknown>} point Its record.
 * @property {{query: string, distance: number}[]} queries
 * @property {number | null} age Null if its record came before the server started.
 * @property {Pair | null} at
 *
 * @typedef {{kind: "query" | "point", id: string}} Match
 * @typedef {{query: Query, found: number, neighbors: Neighbor[]}} Answer
 *
 * @typedef {object} Job What stays the same while a server runs.
 * @property {string} metric
 * @property {"globe" | "plane" | "vectors" | "text"} space
 * @property {boolean} takesPoints
 * @property {boolean} takesQueries
 * @property {boolean} takesShapes
 * @property {boolean} isDemo
 * @property {boolean} looksAhead
 * @property {boolean} hasCrossings
 * @property {boolean} hasDates
 * @property {number | null} k The limit of a query that does not say.
 * @property {number | null} radius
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
 * @property {Box | null} bounds Its east may be beyond 180°.
 * @property {number} strays How many points are far outside the bounds.
 * @property {[string, number][]} occupancy
 * @property {Card | null} card
 * @property {{version: string, cut: boolean, list: Query[]} | null} queries Null if they are those that we have.
 * @property {Answer[]} answers
 * @property {[string, string, string[]][]} table Ids, previews and kept attributes, if there is no map.
 * @property {Row[]} rows Newest first.
 * @property {boolean} rowsCut
 *
 * @typedef {Facts & {xy: Float64Array, ways: Float64Array, ids: () => string[]}} State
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
 * A read gives up after a while. A write waits, since only its reply tells whether it took effect.
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [more] Headers.
 */
async function request(method, path, body, more) {
  const headers = new Headers({ ...(body && { "Content-Type": "application/json" }), ...more });
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const signal = method === "GET" ? AbortSignal.timeout(20_000) : null;
  const response = await fetch(path, { method, headers, signal, ...(body && { body: JSON.stringify(body) }) });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new Refused(response.status, reply.error ?? `the server answered ${response.status}`);
}

/**
 * Why a write changed nothing, without the advice on flags that a page cannot follow. Null if it may have taken effect.
 * @param {unknown} error
 */
export function refusalOf(error) {
  if (!(error instanceof Refused) || error.status >= 500) return null;
  const clauses = error.message.split(/(?=[:,.] )/);
  const advice = clauses.findIndex((clause, at) => at > 0 && / (--\w|-k\b)/.test(clause));
  return clauses.slice(0, advice < 0 ? undefined : advice).join("");
}

/** @param {string} id */
const pathOf = (id) => `queries/${encodeURIComponent(id)}`;

/**
 * Gives the names in its condition that no point has had.
 * @param {string} id
 * @param {object} query
 * @param {boolean} isNew Then the server refuses an id that is taken.
 * @returns {Promise<string[]>}
 */
export async function putQuery(id, query, isNew) {
  const response = await request("PUT", pathOf(id), query, isNew ? { "If-None-Match": "*" } : {});
  return (await response.json()).unknown_names ?? [];
}

/** @type {(id: string) => Promise<Record<string, any>>} */
export const definitionOf = async (id) => (await (await request("GET", pathOf(id))).json()).query;

/** @param {string} id */
export const deleteQuery = (id) => request("DELETE", pathOf(id));

/** @type {(text: string) => Promise<{found: number, matches: Match[]}>} */
export const find = async (text) => (await request("GET", `map/find?${new URLSearchParams({ text })}`)).json();

/**
 * `serve/map/state.rs` has the parameters and the layout.
 * @param {Record<"box" | "select" | "point" | "rows" | "have", string[]>} wanted
 * @returns {Promise<State>}
 */
export async function loadState(wanted) {
  const parameters = Object.entries(wanted).flatMap(([name, values]) => values.map((value) => [name, value]));
  const bytes = await (await request("GET", `map/state?${new URLSearchParams(parameters)}`)).arrayBuffer();
  const [count, factsLength, hasWays] = new Uint32Array(bytes, 0, 3);
  const factsAt = 16 + 16 * count * (1 + hasWays);
  /** @type {(from: number, length?: number) => any} */
  const json = (from, length) => JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, from, length)));
  /** @type {string[] | undefined} Parsing them costs more than all else, and few are ever shown. */
  let ids;
  return {
    ...json(factsAt, factsLength),
    xy: new Float64Array(bytes, 16, 2 * count),
    ways: new Float64Array(bytes, 16 + 16 * count, 2 * count * hasWays),
    ids: () => (ids ??= json(factsAt + factsLength)),
  };
}
