// What is wrong now, what has failed lately, and what to try when nothing is running.

import { $, fill, write } from "./dom.js";
import { clock, plural, sentence } from "./format.js";
import { causes, ended, keyOf, titleOf } from "./report.js";

/** @import {Exchange, Report} from "./report.js" */

const findingsShown = 3;

/**
 * Returns the exchanges that it has spoken of.
 * @param {Report} report
 * @param {(x: Exchange) => void} open
 */
export function drawDiagnosis(report, open) {
  const notable = report.exchanges.filter((x) => x.cause !== "none" && !x.past);
  const shown = notable.slice(0, findingsShown), more = notable.length - shown.length;
  const notes = [...(more > 0 ? [`See also ${plural(more, "other exchange")} below.`] : []), ...(report.notes ?? [])];
  $("#diagnosis").className = report.cause === "none" && report.notes ? "warn" : causes[report.cause].tone;
  fill($("#findings"), "#finding-template", shown, (article, x) => drawFinding(article, x, open), (x, i) => (ended(x) ? i : keyOf(x)));
  write($("#summary"), shown.length > 0 ? notes.join(" ") : report.diagnosis);
  document.title = shown.length > 0 ? `${causes[report.cause].word}: ${titleOf(shown[0])} · shuffled` : "shuffled";

  $("#first-step").hidden = !report.example;
  write($("#listen"), `Clients connect to ${report.listen?.join(" or ")}. To try it, on the daemon's machine:`);
  fill($("#example"), "pre", report.example ?? [], (line, command) => write(line, command));
  return shown.length > 0 ? shown : report.exchanges.filter((x) => report.diagnosis.startsWith(x.diagnosis));
}

/** @type {(article: HTMLElement, x: Exchange, open: (x: Exchange) => void) => void} */
function drawFinding(article, x, open) {
  fill($("h2", article), ended(x) ? "bdi" : "button", [x], (name) => {
    write(name, titleOf(x));
    if (!ended(x)) name.onclick = () => open(x);
  });
  fill($("ul", article), "#problem-template", x.problems, ({ children: [pill, text] }, problem) => {
    const { tone, word } = causes[problem.cause];
    write(pill, word, `pill ${tone}`);
    write(text, sentence(problem.text));
  });
  write($(".notes", article), (x.notes ?? []).map(sentence).join(" "));
  $(".cancel", article).hidden = !x.command;
  write($("pre", article), x.command ?? "");
}

/** @param {Report} report */
export function drawFailures(report) {
  const failures = report.exchanges.filter(ended);
  $("#ended").hidden = failures.length === 0;
  fill($("#failures"), "#failure-template", failures, ({ children: [time, text] }, x) => {
    write(time, clock(Date.parse(report.time) - 1000 * (x.ended_seconds ?? 0)));
    write(text, x.diagnosis);
  });
}
