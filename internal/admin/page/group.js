// An exchange's group: a table of its members, and the handovers that are under way.

import { $, fill, write } from "./dom.js";
import { plural, printable, span } from "./format.js";

/** @import {Group, Handover, Member} from "./report.js" */

const rangesShown = 8, handoversShown = 8, stuckSeconds = 1;

/**
 * @param {Group | undefined} group
 * @param {(body: HTMLElement, rows: {name: string, state: string, tone: string, partitions: string}[], figures: (row: any) => string[]) => void} drawRows
 */
export function drawGroup(group, drawRows) {
  $("#group").hidden = !group;
  if (!group) return;
  const role = group.coordinator ? "this daemon coordinates" : "another daemon coordinates, and knows of handovers";
  write($("#group-shape"), `${plural(group.member_count, "member")} · ${role}`);
  const handovers = group.handovers ?? [];
  const blamed = new Set(handovers.filter((h) => h.seconds >= stuckSeconds).map((h) => h.held_up_by));
  drawRows($("#members"), group.members.map((m) => rowOf(m, blamed.has(m.label))), (row) => [row.partitions]);
  const lines = handovers.slice(0, handoversShown).map(describe);
  if (group.handover_count > lines.length) lines.push(`and ${plural(group.handover_count - lines.length, "more handover")}`);
  fill($("#handovers"), "li", lines, (item, line) => write(item, line));
}

/** @type {(m: Member, blamed: boolean) => {name: string, state: string, tone: string, partitions: string}} */
function rowOf(m, blamed) {
  const away = m.state === "away";
  const state = away ? `away ${span(m.away_seconds)}` : blamed ? "holding up" : m.state;
  return { name: printable(m.label), state, tone: away || blamed ? "bad" : m.partition_count > 0 ? "ok" : "idle", partitions: partitionWords(m) };
}

/** Gives "5: 0-3, 9", or "none". @type {(m: Member) => string} */
function partitionWords(m) {
  /** @type {number[][]} */
  const ranges = [];
  for (const index of m.partitions) {
    const last = ranges.at(-1);
    if (last?.at(-1) === index - 1) last.push(index);
    else ranges.push([index]);
  }
  const shown = ranges.slice(0, rangesShown), words = shown.map((r) => (r.length > 1 ? `${r[0]}-${r.at(-1)}` : `${r[0]}`));
  if (shown.flat().length < m.partition_count) words.push("…");
  return m.partition_count > 0 ? `${m.partition_count}: ${words.join(", ")}` : "none";
}

/** @type {(h: Handover) => string} */
function describe(h) {
  const to = h.to ? ` to "${printable(h.to)}"` : "", by = h.held_up_by ? `, held up by "${printable(h.held_up_by)}"` : "";
  return `Partition ${h.partition} is moving from "${printable(h.from)}"${to}: ${printable(h.step)} for ${span(h.seconds)}${by}`;
}
