// Draws the JSON of `octavo diff`.
"use strict";

const TONES = { model: "bad", precision: "fp32", scale: "int8", weights: "int8", fusion: "fp16", reformat: "reformat" };

function row(tag, cells) {
  return el("tr", {}, cells.map(([text, kind]) => el(tag, { class: kind }, text)));
}

function summaryCard() {
  const findings = el("ul", { class: "findings" }, data.findings.map((text) => el("li", {}, text)));
  return card("findings", "Findings", findings, data.notes.map((text) => el("p", { class: "caveat" }, text)));
}

function changeLine(change, owner) {
  const named = change.subject && change.subject !== owner;
  const text = el("span", {}, named && el("span", { class: "subject" }, `${change.subject}: `), change.text.replace(" -> ", " → "));
  return el("div", { class: "change" }, badge(TONES[change.kind] ?? "other", change.kind), text);
}

function enginesCard() {
  const line = (letter, engine, ms) =>
    row("td", [
      [el("b", {}, letter)],
      [engine.name],
      [engine.device],
      [badge(engine.precision)],
      [format.percent(engine.int8_mac_share), "number"],
      [engine.layers, "number"],
      [format.prefixed(engine.file_bytes, "B"), "number"],
      [ms == null ? "not timed" : format.time(ms), "number"],
    ]);
  const figures = ["Multiply-adds in INT8", "Layers", "Size", "Time"].map((title) => [title, "number"]);
  const head = row("th", [[""], ["Engine"], ["Device"], ["Precision"], ...figures]);
  const table = el("table", {}, head, line("A", data.a, data.time?.a_ms), line("B", data.b, data.time?.b_ms));
  const changes = data.changes.map((change) => changeLine(change));
  return card("engines", "Engines", table, changes.length > 0 && [el("h3", {}, "The whole engine"), changes]);
}

// Equal tensors lie on a line of their own, above the scale.
function traceChart(layers, first) {
  const [width, height, left, top, bottom] = [1200, 220, 52, 14, 10];
  const unequal = layers.filter((layer) => Math.abs(layer.sqnr_db) < EXACT_DB);
  const low = unequal.length ? 10 * Math.floor(smallest(unequal, (layer) => layer.sqnr_db) / 10) : 0;
  const high = unequal.length ? 10 * Math.floor(largest(unequal, (layer) => layer.sqnr_db) / 10) + 10 : 10;
  const x = (index) => left + 12 + ((width - left - 24) * index) / Math.max(layers.length - 1, 1);
  const y = (db) =>
    db >= EXACT_DB ? top : height - bottom - ((height - bottom - top - 28) * (Math.max(db, low) - low)) / (high - low);
  const ticks = [EXACT_DB];
  for (let db = low; db <= high; db += 10 * Math.ceil((high - low) / 60)) ticks.push(db);
  const grid = ticks.map((db) => [
    svg("line", { class: "grid", x1: left, x2: width, y1: y(db), y2: y(db) }),
    svg("text", { x: left - 6, y: y(db) + 4, "text-anchor": "end" }, db >= EXACT_DB ? "equal" : `${db} dB`),
  ]);
  const dots = layers.map((layer, index) => {
    const isFirst = layer.tensor === first.tensor;
    const place = { cx: x(index), cy: y(layer.sqnr_db), r: isFirst ? 6 : 3.5, class: isFirst && "first" };
    return svg("circle", place, svg("title", {}, `${layer.layer}: ${format.db(layer.sqnr_db)}`));
  });
  const line = svg("polyline", { points: layers.map((layer, index) => `${x(index)},${y(layer.sqnr_db)}`).join(" ") });
  return svg("svg", { viewBox: `0 0 ${width} ${height}` }, grid, line, dots);
}

function valuesCard({ outputs, layers, first, probed_samples }) {
  const lines = outputs.map((output) =>
    row("td", [[output.tensor], [format.db(output.sqnr_db), "number"], [format.number(output.max_abs), "number"]]),
  );
  const head = row("th", [["Output"], ["B against A", "number"], ["Largest difference", "number"]]);
  const legend = `Each layer's output in B against A, in the order in which they run, on ${format.count(probed_samples, "sample")}. Lower is further apart; the first to differ is red.`;
  return card("trace", "Values", first && [note(legend), traceChart(layers, first)], el("table", {}, head, lines));
}

const addedTime = (layer) => (layer.time?.differs ? layer.time.b_ms - layer.time.a_ms : 0);

function timeCell(layer, widest) {
  const added = addedTime(layer);
  if (added === 0) return note("no clear change");
  return el(
    "div",
    { class: added > 0 ? "bad" : "good" },
    el("span", { class: "delta" }, added > 0 ? "+" : "", format.time(added)),
    el("div", { class: "bar", style: `width: ${(100 * Math.abs(added)) / widest}%` }),
    note(`${format.time(layer.time.a_ms)} → ${format.time(layer.time.b_ms)}`),
  );
}

function layerCell(layer) {
  const planned = (letter, parts) =>
    parts.map((part) => note(el("b", {}, `${letter} `), badge(part.precision), ` ${part.name}: ${part.why} `, el("code", {}, part.tactic)));
  const nodes = layer.nodes.length > 0 && note("Nodes: ", layer.nodes.join(", "));
  return el("details", {}, el("summary", {}, layer.title), planned("A", layer.a), planned("B", layer.b), nodes);
}

function layersCard() {
  const widest = largest(data.layers, (layer) => Math.abs(addedTime(layer)));
  const columns = (name, changes, time, output) => [name, changes, data.time && time, data.values && output].filter(Boolean);
  const lines = data.layers.map((layer) => ({
    layer,
    words: [layer.name, ...layer.nodes, ...layer.changes.map((change) => change.subject)].join("\n").toLowerCase(),
    element: row(
      "td",
      columns(
        [layerCell(layer)],
        [layer.changes.map((change) => changeLine(change, layer.name))],
        [timeCell(layer, widest), "number"],
        [layer.sqnr_db == null ? "" : format.db(layer.sqnr_db), "number"],
      ),
    ),
  }));
  const orders = {
    "Largest effect first": () => 0,
    ...(data.time && { "Most time lost first": (layer) => -addedTime(layer), "Most time gained first": addedTime }),
    ...(data.values && { "Most difference added first": (layer) => layer.added_db ?? EXACT_DB }),
  };
  const kinds = new Set(data.layers.flatMap((layer) => layer.changes.map((change) => change.kind)));
  const choice = (label, options) =>
    el("select", { "aria-label": label, oninput: show }, options.map((text) => el("option", {}, text)));
  const search = el("input", { type: "search", placeholder: "Find a layer, node or tensor", oninput: show });
  const kind = choice("Kind of change", ["All changes", ...kinds]);
  const order = choice("Order", Object.keys(orders));
  const body = el("tbody");

  function show() {
    const key = orders[order.value];
    const shown = lines
      .filter(({ words }) => words.includes(search.value.toLowerCase()))
      .filter(({ layer }) => !kinds.has(kind.value) || layer.changes.some((change) => change.kind === kind.value))
      .sort((one, other) => key(one.layer) - key(other.layer));
    body.replaceChildren(...shown.map(({ element }) => element));
  }
  show();
  const head = row("th", columns(["Layer"], ["A → B"], ["Time", "number time"], ["Output", "number output"]));
  const tools = el("div", { class: "tools" }, search, kind, order);
  return card("layers", "Layers that changed", tools, el("table", {}, el("thead", {}, head), body));
}

fill(document.body, {}, [
  el("h1", {}, document.title),
  summaryCard(),
  enginesCard(),
  data.values && valuesCard(data.values),
  data.layers.length > 0 && layersCard(),
]);
