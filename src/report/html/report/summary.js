// The top of the page: the engine in a few figures, and the findings.

function figureTiles() {
  const tile = (value, name) => el("div", { class: "tile" }, el("b", {}, value), note(name));
  const accuracy = Object.values((comparison ?? plan.accuracy)?.outputs ?? {});
  const top1 = comparison?.top1;
  return el(
    "div",
    { class: "tiles" },
    timings ? tile(format.time(timings.median_ms), "an inference") : tile("Not timed", plan.device),
    tile(format.percent(plan.int8_mac_share), "of multiply-adds INT8"),
    accuracy.length > 0 && tile(format.db(smallest(accuracy, (output) => output.sqnr_db)), "signal to noise"),
    top1 && tile(`${(100 * top1.engine).toFixed(1)}%`, `top-1; FP32 ${(100 * top1.fp32).toFixed(1)}%`),
    tile(format.prefixed(plan.file_bytes, "B"), "engine file"),
  );
}

function pageHeader() {
  const views = layers.length - kernels.length;
  const sections = {
    plan: "Plan",
    time: timings ? "Time" : "Work",
    roofline: "Roofline",
    error: "Error",
    histograms: "Tensors",
    layers: "Layers",
  };
  const about = note(
    `${plan.precision.toUpperCase()} for ${plan.device}${plan.built_for === plan.device ? "" : `, built for ${plan.built_for}`}: `,
    `${format.count(kernels.length, "layer")}${views > 0 ? ` and ${format.count(views, "view")}` : ""}`,
    el(
      "nav",
      {},
      Object.entries(sections).map(([id, name]) => el("a", { href: `#${id}` }, name)),
    ),
  );
  return el("header", {}, el("div", {}, el("h1", {}, document.title), about), figureTiles());
}

function findingCard({ topic, problem, headline, explanation, flags, layers: about }, graph) {
  const concerned = about.map((index) => layers[index]);
  const markAll = (event) => {
    event.preventDefault();
    graph.mark(concerned);
  };
  const rest =
    concerned.length > 3 && el("a", { href: "#plan", onclick: markAll }, `Mark all ${concerned.length}`);
  return el(
    "article",
    { class: `card finding ${problem ? "bad" : "other"}`, "data-topic": topic },
    el("h2", {}, headline),
    note(
      explanation
        .split(/(--[a-z-]+|octavo compare)/)
        .map((part, i) => (i % 2 ? el("code", { class: "label" }, part) : part)),
    ),
    flags && el("code", { class: "flags" }, flags),
    el(
      "p",
      { class: "chips" },
      concerned.slice(0, 3).map((layer) => layerLink(layer, 34)),
      rest,
    ),
  );
}
