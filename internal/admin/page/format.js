// Words for figures and for users' text.

export const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;
export const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }).format;

/** @type {(n: number, noun: string) => string} */
export const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** @type {(clause: string) => string} */
export const sentence = (clause) => `${clause[0].toUpperCase()}${clause.slice(1).replace(/\.$/, "")}.`;

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const n = bytes / 1024 ** power;
  return `${n.toFixed(power > 0 && n < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  const s = Math.round(seconds), m = Math.floor(s / 60);
  if (m >= 60) return `${Math.floor(m / 60)}h${m % 60}m`;
  return m > 0 ? `${m}m${s % 60}s` : `${s}s`;
}

// What could steer the display, or hide between ASCII characters. words.go has the same rule.
const misleading = /[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u206f\u{e0001}]|(?<!\P{ASCII})\p{Cf}(?!\P{ASCII})/gu;

/** @param {string} text */
export function printable(text) {
  return text.replace(misleading, (char) => {
    const code = char.codePointAt(0) ?? 0;
    if (code >= 7 && code <= 13) return `\\${"abtnvfr"[code - 7]}`;
    const [letter, digits] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${letter}${code.toString(16).padStart(digits, "0")}`;
  });
}
