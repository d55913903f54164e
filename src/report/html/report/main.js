// Puts the report together.

const planGraph = new PlanGraph();
fill(document.body, {}, [
  pageHeader(),
  el("div", { id: "findings" }, extras.findings.map((finding) => findingCard(finding, planGraph))),
  el(
    "div",
    { class: "columns" },
    el("main", {}, planGraph.card(), timeCard(), rooflineCard(), errorCard(), histogramsCard(), layersCard()),
    detailsPanel(),
  ),
]);
planGraph.open();
selection.set(layers[extras.findings[0]?.layers[0]] ?? kernels.find((layer) => layer.cost === mostCost) ?? items[0], false);
