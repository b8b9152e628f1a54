// The figures of the whole daemon: its throughput and its pool.

import { $, drawBar, fill, write } from "./dom.js";
import { count, percent, size } from "./format.js";
import { rate, secondsBetween } from "./report.js";

/** @import {Report} from "./report.js" */

const historySeconds = 60;

/** @type {Record<"at" | "records" | "in" | "out", number>[]} */
const history = [];

/** Adds a point to the plot. @type {(report: Report, previous: Report) => void} */
export function drawThroughput(report, previous) {
  const of = (/** @type {string} */ name) => rate(report.totals[name], previous.totals[name], secondsBetween(report, previous));
  const last = { at: Date.parse(report.time) / 1000, records: of("records"), in: of("bytes_in"), out: of("bytes_out") };
  history.push(last);
  while (history[0].at < last.at - historySeconds) history.shift();

  const top = 2 ** Math.ceil(Math.log2(Math.max(1024, ...history.flatMap((h) => [h.in, h.out]))));
  const x = (/** @type {typeof last} */ h) => historySeconds + h.at - last.at;
  const line = (/** @type {"in" | "out"} */ name) => "M" + history.map((h) => `${x(h)} ${100 - (100 * h[name]) / top}`).join("L");
  $("#in-line").setAttribute("d", line("in"));
  $("#in-area").setAttribute("d", `${line("in")}V100H${x(history[0])}Z`);
  $("#out-line").setAttribute("d", line("out"));
  write($("#scale"), `${size(top)}/s`);
  write($("#records"), `${count(Math.round(last.records))} records/s`);
  write($("#in"), `in ${size(last.in)}/s`, "stroke in");
  write($("#out"), `out ${size(last.out)}/s`, "stroke out");
}

/** @param {Report} report */
export function drawPool({ pool, memory_bytes }) {
  const parts = [
    { tone: "used", weight: pool.used_bytes, what: "of segments in use" },
    { tone: "spare", weight: Math.max(0, pool.reserved_bytes + pool.lent_bytes - pool.used_bytes), what: "reserved or lent, and empty" },
    { tone: "charged", weight: pool.charged_bytes, what: "for connections" },
    { tone: "free", weight: pool.free_bytes, what: "free" },
  ];
  write($("#budget"), `${size(pool.total_bytes)} of a ${size(memory_bytes)} budget`);
  write($("#claimed"), `${percent(1 - pool.free_bytes / pool.total_bytes)} claimed`);
  drawBar($("#pool"), parts);
  fill($("#pool-key"), "span", parts, (key, { tone, weight, what }) => write(key, `${size(weight)} ${what}`, `key ${tone}`));
}
