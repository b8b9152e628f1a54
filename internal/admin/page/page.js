// Draws /status once a second. The daemon does the diagnosing; this only shows it.

import { drawPool, drawThroughput } from "./daemon.js";
import { drawDiagnosis, drawFailures } from "./diagnosis.js";
import { $, fill, write } from "./dom.js";
import { drawExchange } from "./exchange.js";
import { clock, plural, printable, span } from "./format.js";
import { causes, ended, keyOf, secondsBetween, titleOf } from "./report.js";
import { drawStore } from "./stored.js";

/** @import {Exchange, Report} from "./report.js" */

const staleSeconds = 3;

/** @type {Report | undefined} */
let report;
/** @type {Report | undefined} */
let previous;
let answeredAt = Date.now(), failure = "";
let chosen = ""; // an exchange's key; until the reader picks one, the worst is shown
let expanded = false;

/** @param {Exchange} x */
function choose(x) {
  chosen = keyOf(x);
  draw();
}

/** @param {Exchange} x */
function open(x) {
  choose(x);
  $("#title").focus({ preventScroll: true });
  $("#title").scrollIntoView();
}

/** @type {(label: HTMLElement, x: Exchange, checked: boolean) => void} */
function drawChoice(label, x, checked) {
  const { tone, word } = causes[x.cause], radio = /** @type {HTMLInputElement} */ ($("input", label));
  label.className = tone;
  write($("bdi", label), titleOf(x));
  write($("span", label), word);
  radio.checked = checked;
  radio.onchange = () => choose(x);
  radio.onfocus = () => { if (checked) chosen = keyOf(x); }; // or a worse one would take its place
}

function draw() {
  if (!report) return;
  const live = report.exchanges.filter((x) => !ended(x)), all = report.exchange_count - report.ended_count;
  const listed = live.length < all ? ` (${live.length} listed)` : "";
  write($("#facts"), `${location.host} · ${plural(all, "exchange")}${listed} · ${plural(report.connections, "connection")}`);
  const spokenOf = drawDiagnosis(report, open);
  drawFailures(report);
  drawPool(report);
  drawStore(report.store);

  const shown = live.find((x) => keyOf(x) === chosen) ?? live[0];
  fill($("#exchanges"), "#choice-template", live, (label, x) => drawChoice(label, x, x === shown), keyOf);
  $("#exchanges").hidden = live.length < 2;
  $("#exchange").hidden = !shown;
  if (!shown) return;
  write($("#finding"), spokenOf.includes(shown) ? "" : shown.diagnosis);
  const before = previous?.exchanges.find((x) => !ended(x) && keyOf(x) === keyOf(shown));
  drawExchange(shown, before, secondsBetween(report, previous), expanded);
}

function drawLink() {
  const age = (Date.now() - answeredAt) / 1000, stale = failure !== "" || age > staleSeconds;
  $("main").classList.toggle("stale", stale);
  $("#stale").hidden = !stale;
  if (stale) {
    const figures = report ? `These figures are ${span(Math.max(1, age))} old, from ${clock(answeredAt)}. ` : "";
    write($("#stale"), `${figures}Trying again${failure ? `: ${failure}` : "."}`);
    write($("#link"), "no answer", "pill bad");
  } else if (report) {
    write($("#link"), report.draining ? "shutting down" : "live", report.draining ? "pill warn" : "pill ok");
  }
}

/** @returns {Promise<Report>} */
async function ask() {
  // Built from location, which unlike the document's URL never holds a password.
  const url = new URL("status", location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(5000) }).catch(() => {
    throw new Error("the daemon cannot be reached");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function poll() {
  const next = await ask().catch((error) => { failure = printable(error.message.trim().slice(0, 200)); });
  setTimeout(poll, next && !report ? 300 : 1000); // rates need a second reading
  if (next) {
    [previous, report, answeredAt, failure] = [report?.id === next.id ? report : undefined, next, Date.now(), ""];
    if (previous) drawThroughput(report, previous);
    draw();
  }
  drawLink();
}

$("#expand").onclick = () => { expanded = !expanded; draw(); };
addEventListener("resize", draw);
setInterval(drawLink, 1000);
poll();
