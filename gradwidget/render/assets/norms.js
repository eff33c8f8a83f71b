// @ts-check
// Adds the chosen parameters' lines to the figure that Python made.
import { byId, inputById, matcher, setMessage } from "./dom.js";
import { drawFigure, hasPlotly } from "./plots.js";
import { onSelect, select, selection } from "./selection.js";

/**
 * @typedef {import("./plots.js").Figure} Figure
 * @typedef {import("./plots.js").Json} Json
 *
 * @typedef {object} NormsPart
 * @property {string} [message]
 * @property {Figure} figure
 * @property {{name: string, layer: number, traces: Json[]}[]} series A line and its gaps, for each parameter.
 * @property {Json[][]} styles For each line that can show at once, what to add to those traces.
 * @property {string[]} opening The parameters to show until the user picks some.
 * @property {Json} outline The shape that marks a row of the heatmap.
 * @property {string} caption
 */

/** @type {NormsPart | null} */
let normsPart = null;

/** @param {NormsPart} part */
export function setNorms(part) {
  normsPart = part;
}

export async function drawNorms() {
  if (!normsPart) return;
  setMessage("norms", normsPart.message ?? (hasPlotly() ? undefined : "Loading the plots…"));
  if (normsPart.message || !hasPlotly()) return;
  const { figure, series, styles, opening, outline, caption } = normsPart;
  const picked = selection.names.size > 0;
  const names = picked ? selection.names : new Set(opening);
  const chosen = series.filter(({ name }) => names.has(name));
  const lines = chosen.slice(0, styles.length);
  const traces = lines.flatMap((line, slot) =>
    line.traces.map((trace, index) => ({ ...styles[slot][index], ...trace })),
  );
  const layers = new Set(picked ? chosen.map(({ layer }) => layer) : []);
  const outlines = [...layers].map((layer) => ({ ...outline, y0: layer - 0.5, y1: layer + 0.5 }));
  byId("caption").textContent = caption;
  byId("series-count").textContent = describeLines(lines.length, picked ? chosen.length : series.length);
  const layout = {
    ...figure.layout,
    shapes: [...figure.layout.shapes, ...outlines],
    width: byId("norms").clientWidth,
  };
  await drawFigure(
    byId("norms-plot"),
    { data: [...figure.data, ...traces], layout },
    { plotly_click: (event) => pickLayer(event.points[0]) },
  );
}

/**
 * @param {number} shown
 * @param {number} available
 */
function describeLines(shown, available) {
  if (selection.names.size && !available) return "The selection is frozen, so it has no gradient to plot.";
  if (!selection.names.size && inputById("series").value.trim())
    return "No trainable parameter has that name.";
  if (shown === available) return "";
  if (!shown) return "Type a name, or click a row of the heatmap.";
  return `Showing ${shown} of ${available.toLocaleString("en")} parameters.`;
}

/** @param {Json} point */
function pickLayer(point) {
  if (!normsPart || point.data.type !== "heatmap") return;
  inputById("series").value = "";
  const inside = normsPart.series.filter(({ layer }) => layer === point.pointNumber[0]);
  select(
    "norms",
    inside.map(({ name }) => name),
  );
}

byId("series").addEventListener("input", () => {
  const names = inputById("series").value.trim() ? (normsPart?.series ?? []).map(({ name }) => name) : [];
  select("norms", names.filter(matcher("series")));
});
onSelect(() => {
  if (selection.origin !== "norms") inputById("series").value = "";
});
