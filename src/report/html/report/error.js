// The error against FP32: at the outputs, and as it builds up along the network.

const COMPARE_COMMAND = "octavo compare MODEL.onnx ENGINE --data DATA --html FILE";
const isMeasured = (db) => db < EXACT_DB;

function errorChart(shown) {
  const alone = shown.filter((layer) => isMeasured(layer.error.alone_db));
  const figures = [
    ...shown.map((layer) => layer.error.sqnr_db),
    ...alone.map((layer) => layer.error.alone_db),
  ];
  const finite = figures.filter((db) => Math.abs(db) < EXACT_DB);
  // Layers before the first rounding are all but exact, and would flatten the rest.
  const low = finite.length > 0 ? smallest(finite, Number) - 3 : 0;
  const high = clamp(largest(finite, Number) + 3, low + 10, low + 70);

  const chart = new Chart(960, 260);
  const scale = chart.up(
    linearScale(low, high, chart.bottom, chart.top),
    "Signal to noise; lower is worse",
    (db) => `${db} dB`,
  );
  const y = (db) => scale(clamp(db, low, high));
  const x = chart.acrossLayers(shown);
  const size = clamp(chart.column / 2, 1.8, 4);
  chart.add(
    svg("path", {
      class: "trace",
      d: `M${shown.map((layer, place) => `${x(place)} ${y(layer.error.sqnr_db)}`).join("L")}`,
    }),
  );
  shown.forEach((layer, place) => {
    const { sqnr_db, alone_db } = layer.error;
    chart.mark(layer, "circle", { cx: x(place), cy: y(sqnr_db), r: size }, `${format.db(sqnr_db)} built up`);
    if (!isMeasured(alone_db)) return;
    const d = `M${x(place) - size - 1} ${y(alone_db)}l${size + 1} ${-size - 1}l${size + 1} ${size + 1}l${-size - 1} ${size + 1}Z`;
    chart.mark(layer, "path", { class: "alone", d }, `${format.db(alone_db)} alone`);
  });
  const keys = [
    key("dash", "Built up in the layer's result"),
    alone.length > 0 && key("diamond", "At the worst output, with only this layer in INT8"),
  ];
  return [chart.element, legend(tonesOf(shown), keys)];
}

function outputsTable(figures) {
  const columns = Object.entries({
    sqnr_db: "Against FP32",
    against_reference_db: "Against the reference",
    reference_db: "Reference against FP32",
  });
  const rows = Object.entries(figures);
  const shown = columns.filter(([name]) => rows.some(([, row]) => name in row));
  const cell = (db) => el("td", { class: "number" }, db === undefined ? "" : format.db(db));
  return el(
    "table",
    {},
    el(
      "tr",
      {},
      el("th", {}, "Output"),
      shown.map(([, title]) => el("th", { class: "number" }, title)),
    ),
    rows.map(([output, row]) =>
      el(
        "tr",
        {},
        el("td", {}, output),
        shown.map(([name]) => cell(row[name])),
      ),
    ),
  );
}

function faultText({ fault, cause }) {
  return fault + ({ clipping: ", clipped", wide_range: ", range too wide" }[cause] ?? "");
}

function harmTable(shown) {
  const worst = shown
    .filter((layer) => layer.error.fault)
    .sort((a, b) => a.error.alone_db - b.error.alone_db);
  const drawRow = (layer) =>
    el(
      "tr",
      {},
      el("td", {}, layerLink(layer, 30)),
      el("td", { class: "number" }, format.db(layer.error.alone_db)),
      el("td", {}, faultText(layer.error)),
    );
  const titles = el(
    "tr",
    {},
    el("th", {}, "Most harmful"),
    el("th", { class: "number" }, "Alone"),
    el("th", {}, "At fault"),
  );
  return worst.length > 0 && el("table", {}, titles, worst.slice(0, 5).map(drawRow));
}

function errorCard() {
  if (!comparison) {
    return card(
      "error",
      "Error",
      note("The error along the network takes the model and data: ", el("code", {}, COMPARE_COMMAND)),
      plan.accuracy && [
        note(
          `The outputs were measured when the engine was built, on ${format.count(plan.accuracy.samples, "calibration sample")}.`,
        ),
        el("div", { class: "pair" }, outputsTable(plan.accuracy.outputs)),
      ],
    );
  }
  const shown = layers.filter((layer) => layer.error);
  const { advice } = comparison;
  return card(
    "error",
    "Error",
    note(
      `Against the model in FP32. The outputs were measured on ${format.count(comparison.samples, "sample")}, `,
      `built-up error on ${comparison.probed_samples}${comparison.alone_samples > 0 ? `, and layers alone on ${comparison.alone_samples}` : ""}.`,
    ),
    shown.length > 0 && errorChart(shown),
    el("div", { class: "pair" }, harmTable(shown), outputsTable(comparison.outputs ?? {})),
    el("h3", {}, "Advice"),
    advice.text.split("\n").map((line) => el("p", {}, line)),
    advice.flags && el("code", { class: "flags" }, advice.flags),
  );
}
