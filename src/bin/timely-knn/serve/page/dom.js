// Finding and making elements. Text only ever becomes a text node, so no id or attribute is taken for markup.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof (type ?? HTMLElement))) throw new Error(`the page lacks #${id}`);
  return /** @type {T} */ (element);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Leaves equal text alone, so that it stays selected and is not read aloud again.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} text
 * @param {() => void} onclick
 * @param {string} [className]
 */
export const button = (text, onclick, className = "") => Object.assign(make("button", className, text), { onclick });

/**
 * Tells of something until the user closes it, or something else is told.
 * @param {string} text
 */
export function tell(text) {
  setText(byId("notice-text"), text);
  byId("notice").hidden = text === "";
}
byId("notice-close").onclick = () => tell("");

// The second click of a double click lands on whatever the first has brought up, which nobody has seen yet.
addEventListener("click", (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button:not(.repeats)")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

let isPressed = false;
for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(type, () => (isPressed = type === "pointerdown"), true);
}

/** @type {WeakMap<HTMLElement, string>} */
const shown = new WeakMap();

/**
 * Gives `parent` a child for each item, unless it shows these items already, or is being pressed.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} child
 */
export function setList(parent, items, child) {
  const key = JSON.stringify(items);
  if (shown.get(parent) === key || (isPressed && parent.matches(":hover"))) return;
  shown.set(parent, key);
  parent.replaceChildren(...items.map(child));
}
