// All layers in a table that sorts by any figure.

function layersCard() {
  const number = (title, rank, text) => ({ title, rank, draw: text, class: "number" });
  const decibels = (title, name) =>
    number(
      title,
      (layer) => layer.error?.[name] ?? EXACT_DB,
      (layer) => (isMeasured(layer.error?.[name]) ? format.db(layer.error[name]) : ""),
    );
  const efficiency = (layer) => (layer.cost > 0 ? layer.time.roofline_ms / layer.cost : 1);
  const cost = number(
    timings ? "Time" : "Work",
    (layer) => -layer.cost,
    (layer) => costText(layer.cost),
  );
  const columns = [
    number(
      "#",
      (layer) => layer.index,
      (layer) => layer.index,
    ),
    { title: "Layer", draw: (layer) => layerLink(layer, 40), class: "label" },
    { title: "Kind", draw: (layer) => [badge(layer.precision), ` ${workOf(layer)}`], class: "label" },
    cost,
    { title: "", draw: (layer) => meter(layer.tone, layer.cost / (mostCost || 1)), class: "wide" },
    timings && number("Of roofline", efficiency, (layer) => format.percent(efficiency(layer))),
    number(
      "Bytes",
      (layer) => -layer.bytes,
      (layer) => format.prefixed(layer.bytes, "B"),
    ),
    comparison && decibels("Built up", "sqnr_db"),
    comparison && decibels("Alone", "alone_db"),
  ].filter(Boolean);

  const body = el("tbody");
  const list = shortList(body, 12, (layer) =>
    el(
      "tr",
      {},
      columns.map((column) => el("td", { class: column.class }, column.draw(layer))),
    ),
  );
  const sortBy = (chosen) => {
    for (const column of columns) column.button?.classList.toggle("sorted", column === chosen);
    list.show([...kernels].sort((a, b) => chosen.rank(a) - chosen.rank(b)));
  };
  for (const column of columns.filter(({ rank }) => rank))
    column.button = el("button", { title: "Sort", onclick: () => sortBy(column) }, column.title);
  sortBy(cost);
  const titles = el(
    "tr",
    {},
    columns.map((column) => el("th", { class: column.class }, column.button ?? column.title)),
  );
  return card("layers", "Layers", el("table", {}, el("thead", {}, titles), body), list.button);
}
