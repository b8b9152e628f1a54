// Joins each row to the daemon in the middle, by a ribbon as wide as its share of the records.

import { $ } from "./dom.js";

const widestPixels = 22;

/** @type {(className: string, width: number, d: string) => Element} */
function stroke(className, width, d) {
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  for (const [name, value] of Object.entries({ class: className, "stroke-width": width, d })) path.setAttribute(name, String(value));
  return path;
}

/**
 * It comes after the tables are drawn, and measures their rows.
 * @type {(producers: {tone: string, records: number}[], consumers: typeof producers) => void}
 */
export function drawRibbons(producers, consumers) {
  const svg = $("#ribbons"), { top, height } = svg.getBoundingClientRect();
  const centreOf = (/** @type {Element} */ node) => {
    const box = node.getBoundingClientRect();
    return box.top - top + box.height / 2;
  };
  const middle = centreOf($("#consumers")), trunk = Math.min(56, height / 3), paths = [];
  for (const { rows, body, edge } of [{ rows: producers, body: $("#producers"), edge: 0 }, { rows: consumers, body: $("#consumers"), edge: 100 }]) {
    const total = rows.reduce((sum, row) => sum + row.records, 0) || 1, bend = (edge + 50) / 2;
    const widths = rows.map((row) => Math.max(1.5, Math.min(widestPixels, (trunk * row.records) / total)));
    let stacked = middle - widths.reduce((sum, width) => sum + width, 0) / 2;
    rows.forEach((row, i) => {
      const y = centreOf(body.children[i]), joint = stacked + widths[i] / 2;
      paths.push(stroke(row.tone, widths[i], `M${edge} ${y}C${bend} ${y} ${bend} ${joint} 50 ${joint}`));
      stacked += widths[i];
    });
  }
  paths.push(stroke("hub idle", 6, `M50 ${middle - trunk / 2}v${trunk}`));
  svg.setAttribute("viewBox", `0 0 100 ${height}`);
  svg.replaceChildren(...paths);
}
