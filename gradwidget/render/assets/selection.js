// @ts-check
// What the user has picked. Every view shows it.
import { remember } from "./memory.js";

/**
 * @typedef {object} Selection
 * @property {"verdict" | "graph" | "table" | "norms" | null} origin
 * @property {Set<string>} names The parameters that it covers.
 * @property {number | null} finding
 */

/** @type {Selection} */
export const selection = { origin: null, names: new Set(), finding: null };

/** @type {(() => void)[]} */
const selectionListeners = [];

/** @param {() => void} listener */
export function onSelect(listener) {
  selectionListeners.push(listener);
}

/**
 * @param {Selection["origin"]} origin
 * @param {Iterable<string>} names
 * @param {number | null} [finding]
 */
export function select(origin, names, finding = null) {
  Object.assign(selection, { origin, names: new Set(names), finding });
  for (const listener of selectionListeners) listener();
}

remember(
  "selection",
  () => ({ ...selection, names: [...selection.names] }),
  ({ origin, names, finding }) => select(origin, names, finding),
);
