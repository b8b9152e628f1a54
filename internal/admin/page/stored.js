// The data directory, and the stored runs in it.

import { $, drawBar, fill, write } from "./dom.js";
import { count, plural, printable, size, span } from "./format.js";

/**
 * @typedef {{name: string, run?: string, state: string, declared_producers: number, committed: number, writing: number,
 *   readers: number, records: number, disk_bytes: number, expires_seconds: number}} StoredRun
 * @typedef {{used_bytes: number, limit_bytes: number, run_count: number, runs: StoredRun[]}} Store
 */

/** @type {Record<string, string>} */
const tones = { damaged: "bad", away: "warn", writing: "ok", reading: "ok" };

/** @type {(row: HTMLElement, r: StoredRun) => void} */
function drawRun(row, r) {
  row.className = tones[r.state] ?? "idle";
  const cells = [
    (printable(r.name) || "(name unreadable)") + (r.run ? ` (run ${printable(r.run)})` : ""),
    r.state,
    r.declared_producers > 0 ? `${r.committed} of ${r.declared_producers}` : `${r.committed}`,
    `${r.writing}`,
    `${r.readers}`,
    count(r.records),
    size(r.disk_bytes),
    r.committed > 0 ? span(r.expires_seconds) : "-",
  ];
  fill(row, "td", cells, (cell, text, i) => {
    write(cell, text);
    cell.dataset.heading = $("#store thead tr").children[i].textContent?.trim(); // for narrow screens
  });
}

/** @param {Store | undefined} store */
export function drawStore(store) {
  $("#store").hidden = !store;
  if (!store) return;
  const { used_bytes, limit_bytes, run_count, runs } = store;
  const limit = limit_bytes > 0 ? ` of ${size(limit_bytes)}` : "", listed = runs.length < run_count ? ` (${runs.length} listed)` : "";
  write($("#disk-use"), `${size(used_bytes)}${limit} used by ${plural(run_count, "stored run")}${listed}`);
  $("#disk").hidden = limit_bytes === 0;
  drawBar($("#disk"), [{ tone: "used", weight: used_bytes }, { tone: "free", weight: Math.max(0, limit_bytes - used_bytes) }]);
  fill($("#stored-runs"), "tr", runs, drawRun);
}
