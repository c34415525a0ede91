// Numbers and times, as people read them.

const WHOLE = new Intl.NumberFormat("en");
const ROUNDED = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const COARSE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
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

/**
 * What a query asks for.
 * @param {import("./api.js").Query} query
 * @param {boolean} inMetres
 */
export function question({ k, radius, rings, where }, inMetres) {
  const range = radius === 0 && rings.length > 0 ? "inside" : `within ${distance(radius ?? 0, inMetres)}`;
  const parts = [k === null ? "" : `${whole(k)} nearest`, radius === null ? "" : range, where ? `where ${where}` : ""];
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
