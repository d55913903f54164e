// Everything about the selected layer.

function facts(...pairs) {
  return el(
    "dl",
    {},
    pairs.filter((pair) => pair && pair[1]).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
}

const breakable = (path) => path.split(/(?<=\/)/).map((part) => [part, el("wbr")]);
const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
const sparsityText = ({ chosen, why }) => `${chosen ? "2:4" : "Dense"}: ${why}`;

function tensorDetails(tensor) {
  const histogram = histogramOf(tensor);
  const quantized = "scale" in tensor;
  const gridText = ({ scale, zero_point }) => `${format.number(scale, 5)}, zero point ${zero_point}`;
  return el(
    "div",
    { class: "tensor-details" },
    el(
      "p",
      {},
      badge(toneOfTensor(tensor), typeText(tensor)),
      ` ${shapeText(tensor)} `,
      el("span", { class: "note" }, tensor.layout),
    ),
    el("code", {}, breakable(tensor.name)),
    quantized
      ? note(`Scale ${gridText(tensor)}`)
      : histogram && note(`Rounded as it is read: scale ${gridText(histogram)}`),
    quantized && !histogram && note("It has no histogram of its own."),
    histogram && [
      quantized &&
        histogram.codes !== tensor.name &&
        note(`It shares the range of ${tail(withoutRepeats(histogram.tensor), 26)}:`),
      drawHistogram(histogram, 330),
      histogramCaption(histogram),
    ],
  );
}

function speedFacts({ time, cost, macs, bytes, tactic, lane, sparsity }) {
  const rate = (value, unit) => (time && value > 0 ? ` at ${format.prefixed(value, unit)}` : "");
  return facts(
    ["Time", time ? `${format.time(cost)}, ${format.percent(shareOf(cost))} of all` : "Not measured"],
    time?.ms > 0 && ["Roofline", `${format.percent(time.roofline_ms / cost)} of the ${time.limit} limit`],
    ["Arithmetic", macs > 0 && format.prefixed(macs, "MAC") + rate(time?.tops * 1e12, "OP/s")],
    ["Memory", bytes > 0 && format.prefixed(bytes, "B") + rate(time?.gb_per_s * 1e9, "B/s")],
    ["Tactic", tactic && el("code", {}, tactic)],
    ["Lane", lane > 0 && `${lane}, beside other branches`],
    sparsity && ["Sparsity", sparsityText(sparsity)],
  );
}

function errorFacts({ error }) {
  if (!comparison) return facts(["Error", ["Not measured: see ", el("code", {}, "octavo compare")]]);
  if (!error) return facts(["Error", "It computes no result of its own"]);
  const part = (title, db) => isMeasured(db) && [title, format.db(db)];
  return facts(
    ["Error", `${format.db(error.sqnr_db)} built up in its result`],
    isMeasured(error.alone_db) && ["Alone", `${format.db(error.alone_db)} at the worst output`],
    part("Weights", error.weights_db),
    part("Activations", error.activations_db),
    error.fault && ["At fault", faultText(error)],
    error.clipped_share > 0 && ["Clipped", `${format.percent(error.clipped_share)} of what it reads`],
  );
}

function linkDetails(link) {
  return el(
    "div",
    { class: "tensor-details" },
    el("p", {}, badge(link.precision), ` ${workOf(link)}, ${format.prefixed(link.macs, "MAC")}`),
    el("code", {}, breakable(link.name)),
    link.why && note(sentence(link.why)),
    link.sparsity && note(sparsityText(link.sparsity)),
    link.outputs.map(tensorDetails),
    bodyDetails(link),
  );
}

// Of an If or a Loop.
function bodyDetails({ bodies = [] }) {
  const titles = bodies.length === 1 ? ["Layers of each turn"] : ["Layers if true", "Layers if false"];
  return bodies.map((layers, index) => [el("h3", {}, titles[index]), layers.map(linkDetails)]);
}

// On one side, and past any views.
function neighboursOf(item, edges, end) {
  const beyond = (other) => (other.kind === "view" ? neighboursOf(other, edges, end) : other);
  return [...new Set(item[edges].flatMap((edge) => beyond(edge[end])))];
}

function itemDetails(item) {
  const section = (title, list, draw) => list?.length > 0 && [el("h3", {}, title), list.map(draw)];
  const neighbour = (other) => el("p", {}, layerLink(other));
  const showInPlan = () => {
    selection.set(item);
    document.getElementById("plan").scrollIntoView({ block: "nearest" });
  };
  return [
    el("h2", {}, breakable(item.label)),
    el(
      "p",
      { class: "toolbar" },
      el(
        "span",
        {},
        item.port
          ? `The engine's ${item.kind}`
          : [badge(item.precision), ` ${workOf(item)}, layer #${item.index}`],
      ),
      el("button", { onclick: showInPlan }, "Show in plan"),
    ),
    !item.port && [
      el("p", { class: `why ${item.tone}` }, sentence(item.why)),
      speedFacts(item),
      errorFacts(item),
    ],
    section("ONNX nodes", item.nodes, (node) => el("code", { class: "node" }, breakable(node))),
    section("Reads", item.inputs, tensorDetails),
    section("Writes", item.outputs, tensorDetails),
    section("Layers in this kernel", item.links, linkDetails),
    bodyDetails(item),
    section("Comes after", neighboursOf(item, "sources", "from"), neighbour),
    section("Comes before", neighboursOf(item, "readers", "to"), neighbour),
  ];
}

function detailsPanel() {
  const panel = el("aside", { id: "details", class: "card" });
  selection.listeners.push((item) => {
    panel.replaceChildren();
    fill(panel, {}, itemDetails(item));
    panel.scrollTop = 0;
  });
  return panel;
}
