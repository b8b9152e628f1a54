// One exchange: a table of its producers, one of its consumers, and its hot keys.

import { $, drawBar, fill, write } from "./dom.js";
import { count, percent, plural, printable, size, span } from "./format.js";
import { drawGroup } from "./group.js";
import { lookOf, rate, stateOf, titleOf } from "./report.js";
import { drawRibbons } from "./ribbons.js";

/**
 * @import {Client, Exchange, HotKey, Look} from "./report.js"
 * @typedef {Look & Record<typeof summed[number] | "lag_seconds", number> & {name: string, state: string, index?: number}} Row
 */

const rowsShown = 10;
const sideBySidePixels = 1240, sideBySideCharacters = 40; // what the two tables need
const tones = ["bad", "warn", "ok", "idle"];
const summed = /** @type {const} */ (["rate", "records", "unconfirmed_bytes", "backlog_bytes", "credit_bytes"]);

/**
 * @param {Exchange} x
 * @param {Exchange | undefined} before x as it was some seconds ago
 * @param {number} seconds
 * @param {boolean} expanded whether to list every client
 */
export function drawExchange(x, before, seconds, expanded) {
  const producers = rowsOf(x.producers, before?.producers, seconds), consumers = rowsOf(x.consumers, before?.consumers, seconds);
  const limit = expanded ? Infinity : rowsShown;
  const left = condense(producers, x.producer_count, limit), right = condense(consumers, x.consumer_count, limit);
  write($("#title"), titleOf(x));
  write($("#shape"), [
    x.partitioner ?? "not declared",
    `${plural(x.producer_count, "producer")} to ${plural(x.consumer_count, x.group ? "partition" : "consumer")}`,
    `${count(x.records)} records in ${span(x.age_seconds)}`,
    ...(x.skew > 0 ? [`skew ${x.skew.toFixed(2)}`] : []),
    `using ${size(x.used_bytes)} of ${size(x.claimed_bytes)} claimed`,
  ].join(" · "));
  const many = Math.max(producers.length, consumers.length) > rowsShown;
  $("#expand").hidden = !many;
  $("#expand").ariaExpanded = String(expanded);
  write($("#expand"), expanded ? "Show fewer clients" : `Show ${plural(producers.length + consumers.length, "client")}`);

  write($("#consumer-noun"), x.group ? "Partition" : "Consumer");
  drawRows($("#producers"), left, (p) => [count(Math.round(p.rate)), size(p.credit_bytes)]);
  drawRows($("#consumers"), right, (c) => [
    span(c.lag_seconds), count(Math.round(c.rate)),
    x.partitioner === "broadcast" && c.index === undefined ? "–" : percent(c.records / (x.records || 1)),
    size(c.unconfirmed_bytes), size(c.backlog_bytes), size(c.credit_bytes),
  ]);
  const cramped = innerWidth < sideBySidePixels || [...left, ...right].some((row) => row.name.length > sideBySideCharacters);
  if (!$(".flow").classList.toggle("stacked", cramped || (expanded && many))) drawRibbons(left, right);
  drawGroup(x.group, drawRows);
  drawCells(consumers);
  drawHotKeys(x.hot_keys ?? []);
}

/** @type {(clients: Client[], before: Client[] | undefined, seconds: number) => Row[]} */
function rowsOf(clients, before, seconds) {
  const nameOf = (/** @type {Client} */ c) => (c.label ? `${c.index} · ${printable(c.label)}` : `${c.index}`);
  const done = (/** @type {Client} */ c) => c.confirmed_records ?? c.records;
  const doneBefore = new Map(before?.map((c) => [nameOf(c), done(c)]));
  return clients.map((c) => {
    const look = lookOf(c), name = nameOf(c);
    return { backlog_bytes: 0, ...c, ...look, name, state: stateOf(look) + (c.transport ? ` · ${printable(c.transport)}` : ""), rate: rate(done(c), doneBefore.get(name), seconds) };
  });
}

/**
 * Puts the clients in trouble first. Past the limit it keeps those and the busiest, and adds up the others in one row.
 * @type {(rows: Row[], total: number, limit: number) => Row[]}
 */
function condense(rows, total, limit) {
  const mean = rows.reduce((sum, row) => sum + row.records, 0) / rows.length || 1;
  // Both are coarse, or rows would trade places every second.
  const load = (/** @type {Row} */ row) => Math.round(row.records / mean);
  const trouble = (/** @type {Row} */ row) => Math.min(tones.indexOf(row.tone), tones.indexOf("ok"));
  const kept = rows.toSorted((a, b) => trouble(a) - trouble(b) || load(b) - load(a));
  const rest = total > limit ? kept.splice(limit - 1) : [];
  kept.sort((a, b) => trouble(a) - trouble(b) || Number(a.index) - Number(b.index));
  return kept.length < total ? [...kept, addUp(rest, total - rows.length)] : kept;
}

/** @type {(rows: Row[], unlisted: number) => Row} */
function addUp(rows, unlisted) {
  const states = [...Map.groupBy(rows, (row) => row.word)].map(([word, group]) => `${group.length.toLocaleString("en")} ${word}`);
  if (unlisted > 0) states.push(`${unlisted.toLocaleString("en")} with no figures`);
  return /** @type {Row} */ ({
    name: plural(rows.length + unlisted, "other"), state: states.join(", "),
    tone: tones.find((tone) => rows.some((row) => row.tone === tone)) ?? "idle",
    lag_seconds: Math.max(0, ...rows.map((row) => row.lag_seconds)),
    ...Object.fromEntries(summed.map((field) => [field, rows.reduce((sum, row) => sum + row[field], 0)])),
  });
}

/** @type {<R extends {name: string, state: string, tone: string}>(body: HTMLElement, rows: R[], figures: (row: R) => string[]) => void} */
function drawRows(body, rows, figures) {
  const headings = [...$("thead tr", body.parentElement ?? body).children].map((th) => th.textContent?.toLowerCase());
  fill(body, "tr", rows, (tr, row) => {
    tr.className = row.tone;
    fill(tr, "td", [row.name, row.state, ...figures(row)], (td, text, i) => {
      write(td, text);
      td.dataset.heading = headings[i]; // shown beside the figure on a narrow screen
    });
  });
}

/** @param {Row[]} consumers */
function drawCells(consumers) {
  $("#everyone").hidden = consumers.length <= rowsShown;
  const most = Math.max(1, ...consumers.map((c) => c.unconfirmed_bytes));
  fill($("#cells"), "div", consumers, (cell, c) => {
    cell.className = c.tone;
    cell.style.opacity = String(c.tone === "ok" ? 0.25 + (0.75 * c.unconfirmed_bytes) / most : 1);
    cell.title = `${c.name}: ${c.state}, lag ${span(c.lag_seconds)}`;
  });
}

/** @param {HotKey[]} keys */
function drawHotKeys(keys) {
  $("#hot").hidden = keys.length === 0;
  fill($("#hot-keys"), "#hot-key-template", keys, ({ children: [key, bar, text] }, k) => {
    write(key, printable(k.key));
    drawBar(bar, [{ tone: "used", weight: k.share }, { tone: "free", weight: 1 - k.share }]);
    write(text, percent(k.share) + (k.consumer < 0 ? "" : `, to consumer ${k.consumer}`));
  });
}
