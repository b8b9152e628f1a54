// Draws /status once a second. The daemon does the diagnosing; this only shows it.
// Names, labels and keys reach the page through textContent alone.

const historySeconds = 60;
const rowsShown = 10;
const rowPixels = 28; // --row in page.css
const toneOfCause = {
  failed: "bad", consumer_missing: "bad", consumer_stalled: "bad", producer_away: "bad",
  consumer_slow: "warn", barrier: "warn", skew: "warn", producer_absent: "idle", none: "ok",
};

const history = [];
let report, previous;
let chosen; // an exchange's name; until the reader picks one, the worst is shown

const $ = (id) => document.getElementById(id);
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
const printable = (text) => text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "\uFFFD");
const count = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;
const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const n = bytes / 1024 ** power;
  return `${n.toFixed(power > 0 && n < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function span(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}

// Leaving unchanged text alone keeps the reader's selection.
function write(node, text, className = node.className) {
  if (node.textContent !== text) node.textContent = text;
  node.className = className;
  return node;
}

const element = (tag, text, className) => write(document.createElement(tag), text, className);

// Reuses a parent's children, so that focus and hovering survive a redraw.
function fill(parent, tag, items, draw) {
  while (parent.children.length > items.length) parent.lastChild.remove();
  items.forEach((item, i) => draw(parent.children[i] ?? parent.appendChild(document.createElement(tag)), item));
}

function drawBar(bar, parts) {
  bar.className = "bar";
  fill(bar, "div", parts, (part, [tone, weight]) => { write(part, "", tone).style.flex = `${weight} 0 0`; });
  return bar;
}

// A counter that went down belongs to a new daemon, or to a new run of an exchange.
function rate(now, before) {
  const seconds = previous ? (Date.parse(report.time) - Date.parse(previous.time)) / 1000 : 0;
  return seconds > 0 && now >= before ? (now - before) / seconds : 0;
}

function recordThroughput() {
  if (!previous) return;
  const of = (name) => rate(report.totals[name], previous.totals[name]);
  const at = Date.parse(report.time) / 1000;
  history.push({ at, records: of("records"), in: of("bytes_in"), out: of("bytes_out") });
  while (history[0].at < at - historySeconds) history.shift();
}

function drawThroughput() {
  const last = history.at(-1);
  if (!last) return;
  const top = 2 ** Math.ceil(Math.log2(Math.max(1024, ...history.flatMap((h) => [h.in, h.out]))));
  const x = (h) => historySeconds + h.at - last.at;
  const line = (name) => "M" + history.map((h) => `${x(h)} ${100 - (100 * h[name]) / top}`).join("L");
  $("in-line").setAttribute("d", line("in"));
  $("in-area").setAttribute("d", `${line("in")}V100H${x(history[0])}Z`);
  $("out-line").setAttribute("d", line("out"));
  write($("scale"), `${size(top)}/s`);
  write($("records"), `${count(last.records)} records/s`);
  write($("in"), `in ${size(last.in)}/s`);
  write($("out"), `out ${size(last.out)}/s`);
}

function drawPool() {
  const p = report.pool;
  const parts = [
    ["used", p.used_bytes, "of segments in use"],
    ["spare", Math.max(0, p.reserved_bytes + p.lent_bytes - p.used_bytes), "reserved or lent, and empty"],
    ["charged", p.charged_bytes, "for connections"],
    ["free", p.free_bytes, "free"],
  ];
  write($("budget"), `${size(p.total_bytes)} of a ${size(report.memory_bytes)} budget`);
  write($("claimed"), `${percent(1 - p.free_bytes / p.total_bytes)} claimed`);
  drawBar($("pool"), parts);
  fill($("pool-key"), "span", parts, (key, [tone, bytes, what]) => write(key, `${size(bytes)} ${what}`, `key ${tone}`));
}

function producerState(p) {
  if (p.state === "away") return ["bad", `away ${span(p.away_seconds)}`];
  if (p.held) return ["warn", p.barrier ? `barrier ${p.barrier}` : `held ${span(p.blocked_seconds)}`];
  return [p.state === "connected" ? "ok" : "idle", p.state];
}

function consumerState(c, cause) {
  if (c.state === "finished") return ["idle", c.state];
  if (c.state !== "connected") return [cause === "producer_absent" ? "idle" : "bad", `${c.state} ${span(c.away_seconds)}`];
  if (!c.blamed) return ["ok", "keeping up"];
  return cause === "consumer_slow" ? ["warn", "slow"] : ["bad", `stalled ${span(c.stalled_seconds)}`];
}

// Adds to each client its name, colour and rate.
function describe(clients, before, counter, state) {
  const id = (c) => (c.label ? `${c.index} · ${c.label}` : `${c.index}`);
  const counters = new Map(before?.map((c) => [id(c), c[counter]]));
  return clients.map((c) => {
    const [tone, text] = state(c);
    return { ...c, name: printable(id(c)), tone, text, rate: rate(c[counter], counters.get(id(c))) };
  });
}

// Keeps the clients in trouble and the busiest, and adds up the others in one row.
function condense(clients) {
  if (clients.length <= rowsShown) return clients;
  const rank = (c) => ["bad", "warn", "ok", "idle"].indexOf(c.tone);
  const mean = sum(clients, (c) => c.records) / clients.length || 1;
  const load = (c) => Math.round(c.records / mean); // coarse, or rows would trade places every second
  const sorted = clients.toSorted((a, b) => rank(a) - rank(b) || load(b) - load(a));
  const rest = sorted.splice(rowsShown - 1);
  const others = { name: `${rest.length} others`, tone: rest[0].tone, text: "", lag_seconds: Math.max(...rest.map((c) => c.lag_seconds)) };
  for (const field of ["rate", "records", "unconfirmed_bytes", "backlog_bytes", "credit_bytes"]) others[field] = sum(rest, (c) => c[field]);
  return [...sorted.sort((a, b) => a.index - b.index), others];
}

function drawRows(body, rows, figures) {
  fill(body, "tr", rows, (tr, row) => {
    tr.className = row.tone;
    tr.title = row.name;
    fill(tr, "td", [row.name, row.text, count(Math.round(row.rate)), ...figures(row)], (td, text) => write(td, text));
  });
}

// Joins each row to the daemon in the middle, by a ribbon as wide as its share of the records.
function drawRibbons(producers, consumers) {
  const height = rowPixels * Math.max(2, producers.length, consumers.length);
  const middle = height / 2, trunk = Math.min(56, height / 2), paths = [];
  const add = (className, width, d) => {
    const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
    for (const [name, value] of Object.entries({ class: className, "stroke-width": width, d })) path.setAttribute(name, value);
    paths.push(path);
  };
  for (const [rows, edge] of [[producers, 0], [consumers, 100]]) {
    const total = sum(rows, (row) => row.records) || 1, bend = (edge + 50) / 2;
    const widths = rows.map((row) => Math.max(1.5, Math.min(rowPixels - 6, (trunk * row.records) / total)));
    let stacked = middle - sum(widths, (w) => w) / 2;
    rows.forEach((row, i) => {
      const y = middle + rowPixels * (i + 0.5 - rows.length / 2), joint = stacked + widths[i] / 2;
      add(row.tone, widths[i], `M${edge} ${y}C${bend} ${y} ${bend} ${joint} 50 ${joint}`);
      stacked += widths[i];
    });
  }
  add("hub idle", 6, `M50 ${middle - trunk / 2}v${trunk}`);
  $("ribbons").setAttribute("viewBox", `0 0 100 ${height}`);
  $("ribbons").setAttribute("height", height);
  $("ribbons").replaceChildren(...paths);
}

function drawCells(consumers) {
  $("everyone").hidden = consumers.length <= rowsShown;
  const most = Math.max(1, ...consumers.map((c) => c.unconfirmed_bytes));
  fill($("cells"), "div", consumers, (cell, c) => {
    cell.className = c.tone;
    cell.style.opacity = c.tone === "ok" ? 0.25 + (0.75 * c.unconfirmed_bytes) / most : 1;
    cell.title = `${c.name}: ${c.text}, ${count(Math.round(c.rate))} records/s, ${size(c.unconfirmed_bytes)} unconfirmed, lag ${span(c.lag_seconds)}`;
  });
}

function drawHotKeys(keys = []) {
  $("hot").hidden = keys.length === 0;
  $("hot-keys").replaceChildren(...keys.flatMap((k) => [
    element("code", printable(k.key)),
    drawBar(element("div", ""), [["used", k.share], ["free", 1 - k.share]]),
    element("span", `${percent(k.share)}, to consumer ${k.consumer}`),
  ]));
}

function drawExchange(x) {
  const before = previous?.exchanges.find((e) => e.name === x.name);
  const producers = describe(x.producers, before?.producers, "records", producerState);
  const consumers = describe(x.consumers, before?.consumers, "confirmed_records", (c) => consumerState(c, x.cause));
  const listed = (rows, n, noun) => plural(n, noun) + (rows.length < n ? ` (${rows.length} listed)` : "");
  write($("finding"), report.diagnosis.startsWith(x.diagnosis) ? "" : x.diagnosis);
  write($("shape"), [
    x.partitioner ?? "not declared",
    `${listed(producers, x.producer_count, "producer")} to ${listed(consumers, x.consumer_count, "consumer")}`,
    `${count(x.records)} records in ${span(x.age_seconds)}`,
    `skew ${x.skew.toFixed(2)}`,
    `using ${size(x.used_bytes)} of ${size(x.claimed_bytes)} claimed`,
  ].join(" · "));
  const left = condense(producers), right = condense(consumers);
  drawRows($("producers"), left, (p) => [size(p.credit_bytes)]);
  drawRows($("consumers"), right, (c) => [
    x.partitioner === "broadcast" && c.index === undefined ? "" : percent(c.records / (x.records || 1)),
    size(c.unconfirmed_bytes), size(c.backlog_bytes), size(c.credit_bytes), span(c.lag_seconds),
  ]);
  drawRibbons(left, right);
  drawCells(consumers);
  drawHotKeys(x.hot_keys);
}

function draw() {
  const { exchanges, exchange_count: all } = report;
  write($("facts"), `${location.host} · ${plural(all, "exchange")}${exchanges.length < all ? ` (${exchanges.length} listed)` : ""} · ${plural(report.connections, "connection")}`);
  write($("diagnosis"), report.diagnosis, toneOfCause[report.cause]);
  drawThroughput();
  drawPool();
  const shown = exchanges.find((x) => x.name === chosen) ?? exchanges[0];
  $("exchange").hidden = !shown;
  fill($("exchanges"), "button", exchanges.toSorted((a, b) => a.name.localeCompare(b.name)), (button, x) => {
    write(button, printable(x.name), `key ${toneOfCause[x.cause]}`).setAttribute("aria-pressed", x === shown);
    button.onclick = () => { chosen = x.name; draw(); };
  });
  if (shown) drawExchange(shown);
}

async function poll() {
  const main = document.querySelector("main");
  try {
    // Built from location, which unlike the document's URL never holds a password.
    const response = await fetch(new URL("status", location.origin + location.pathname), { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(await response.text());
    [previous, report] = [report, await response.json()];
    recordThroughput();
    draw();
    main.className = "";
    write($("link"), report.draining ? "shutting down" : "live", report.draining ? "pill warn" : "pill ok");
  } catch (error) {
    main.className = "stale";
    write($("link"), `no answer, trying again: ${error.message}`, "pill bad");
  }
  setTimeout(poll, previous || !report ? 1000 : 300); // rates need a second reading
}

poll();
