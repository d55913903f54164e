// Puts the report together.

const planGraph = new PlanGraph();
fill(document.body, {}, [
  pageHeader(),
  el(
    "div",
    { id: "findings" },
    extras.findings.map((finding) => findingCard(finding, planGraph)),
  ),
  el(
    "div",
    { class: "columns" },
    el("main", {}, planGraph.card(), timeCard(), rooflineCard(), errorCard(), histogramsCard(), layersCard()),
    detailsPanel(),
  ),
]);
planGraph.open();
