// Numbers and times, as people read them.

const WHOLE = new Intl.NumberFormat("en");
/** No digit before the point is rounded away. */
const [COARSE, ROUNDED] = [3, 4].map((maximumSignificantDigits) =>
  new Intl.NumberFormat("en", { maximumSignificantDigits, maximumFractionDigits: 0, roundingPriority: "morePrecision" }),
);
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** @param {number} number */
export const whole = (number) => WHOLE.format(number);

/**
 * @param {number} count
 * @param {string} one
 * @param {string} [many]
 */
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

/**
 * @param {number} value
 * @param {boolean} inMetres
 */
export function distance(value, inMetres) {
  if (!inMetres) return ROUNDED.format(value);
  return value < 999.5 ? `${COARSE.format(value)} m` : `${COARSE.format(value / 1000)} km`;
}

/** @param {import("./api.js").Time} time */
export const clock = (time) => (typeof time === "string" ? CLOCK.format(new Date(time)) : `tick ${time}`);

/** @param {import("./api.js").Time} time */
export const moment = (time) => (typeof time === "string" ? `${DATE.format(new Date(time))}, ` : "") + clock(time);

/** @param {number} seconds */
export function duration(seconds) {
  const [unit, size] = Object.entries({ day: 86_400, hour: 3600, minute: 60 }).find(([, size]) => seconds >= 2 * size) ?? ["second", 1];
  return counted(Math.floor(seconds / size), unit);
}

/**
 * What a query asks for.
 * @param {import("./api.js").Query} query
 * @param {boolean} inMetres
 */
export function question({ k, radius, rings, lines, where, follow }, inMetres) {
  const touching = rings.length > 0 ? "inside" : lines.length > 0 ? "on the line" : "";
  const range = radius === null ? "" : (radius === 0 && touching) || `within ${distance(radius, inMetres)}`;
  const parts = [k === null ? "" : `${whole(k)} nearest`, range, follow && `around ${follow}`, where && `where ${where}`];
  return parts.filter(Boolean).join(" ");
}

/**
 * The greatest of 1, 2 or 5 times a power of ten that is at most `value`.
 * @param {number} value
 */
export function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((step) => step * power <= value) ?? 1);
}
