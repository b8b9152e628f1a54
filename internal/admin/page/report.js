// The shape of /status, as far as the page uses it, and what its codes look like.

import { printable, span } from "./format.js";

/**
 * @typedef {{index: number, label: string, state: string, transport?: string, condition: string, records: number, credit_bytes: number,
 *   unconfirmed_bytes: number, lag_seconds: number, away_seconds: number, blocked_seconds?: number, barrier?: number,
 *   confirmed_records?: number, backlog_bytes?: number, stalled_seconds?: number}} Client
 * @typedef {{key: string, share: number, consumer: number}} HotKey
 * @typedef {{label: string, state: string, partition_count: number, partitions: number[], away_seconds: number}} Member
 * @typedef {{partition: number, from: string, to?: string, step: string, held_up_by?: string, seconds: number}} Handover
 * @typedef {{coordinator: boolean, member_count: number, handover_count: number, members: Member[], handovers?: Handover[]}} Group
 * @typedef {{name: string, run?: string, state: string, error?: string, ended_seconds?: number, past?: boolean, cause: string,
 *   diagnosis: string, problems: {cause: string, text: string}[], notes?: string[], command?: string, partitioner?: string,
 *   age_seconds: number, records: number, skew: number, used_bytes: number, claimed_bytes: number, hot_keys?: HotKey[],
 *   producer_count: number, consumer_count: number, producers: Client[], consumers: Client[], group?: Group}} Exchange
 * @typedef {{id: string, time: string, listen?: string[], example?: string[], cause: string, diagnosis: string, notes?: string[],
 *   draining: boolean, memory_bytes: number, connections: number, pool: Record<string, number>, totals: Record<string, number>,
 *   exchange_count: number, ended_count: number, exchanges: Exchange[], store?: import("./stored.js").Store}} Report
 * @typedef {{tone: "ok" | "warn" | "bad" | "idle", word: string}} Look
 */

/** @type {Record<string, Look>} */
export const causes = {
  failed: { tone: "bad", word: "failed" },
  handover_stuck: { tone: "bad", word: "handover stuck" },
  consumer_missing: { tone: "bad", word: "consumer missing" },
  consumer_stalled: { tone: "bad", word: "stalled" },
  producer_away: { tone: "bad", word: "producer away" },
  consumer_slow: { tone: "warn", word: "slow" },
  barrier: { tone: "warn", word: "barrier" },
  producer_absent: { tone: "idle", word: "waiting" },
  skew: { tone: "warn", word: "skew" },
  none: { tone: "ok", word: "" },
};

/** @type {(c: Client) => Look & {seconds?: number}} */
export function lookOf(c) {
  const word = c.condition;
  switch (word) {
    case "missing":
    case "away": return { tone: "bad", word, seconds: c.away_seconds };
    case "stalled": return { tone: "bad", word, seconds: c.stalled_seconds };
    case "held": return { tone: "warn", word, seconds: c.blocked_seconds };
    case "slow":
    case "late": return { tone: "warn", word };
    case "barrier": return c.barrier ? { tone: "warn", word: `barrier ${c.barrier}` } : { tone: "idle", word };
    case "quiet": return { tone: "idle", word, seconds: c.stalled_seconds };
    case "ok": return { tone: "ok", word: c.confirmed_records === undefined ? "connected" : "keeping up" };
    default: return { tone: "idle", word };
  }
}

/** @type {(look: Look & {seconds?: number}) => string} */
export const stateOf = ({ word, seconds }) => (seconds === undefined ? word : `${word} ${span(seconds)}`);

/** @type {(x: Exchange) => boolean} */
export const ended = (x) => x.state === "failed" || x.state === "refused";

/** Tells live exchanges apart. @type {(x: Exchange) => string} */
export const keyOf = (x) => JSON.stringify([x.name, x.run]);

/** @type {(x: Exchange) => string} */
export const titleOf = (x) => printable(x.name) + (x.run ? ` (run ${printable(x.run)})` : "");

/** @type {(report: Report, previous?: Report) => number} */
export const secondsBetween = (report, previous) => (previous ? (Date.parse(report.time) - Date.parse(previous.time)) / 1000 : 0);

/**
 * A counter that went down belongs to a new run.
 * @type {(now: number, before: number | undefined, seconds: number) => number}
 */
export const rate = (now, before, seconds) => (seconds > 0 && before !== undefined && now >= before ? (now - before) / seconds : 0);
