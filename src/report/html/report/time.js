// Where the time goes, and how near the device's limits each layer comes.

function untimedNote() {
  return note(
    `No times were measured, because ${extras.why_untimed}. Write this report where the engine runs, or with --device cpu.`,
  );
}

function costTable(title, groups) {
  const rows = [...groups].map(([name, own]) => ({ name, own, cost: sum(own, (layer) => layer.cost) }));
  const drawRow = ({ name, own, cost }) => {
    let x = 0;
    const parts = [...groupBy(own, (layer) => layer.tone)].map(([tone, part]) => {
      const width = 100 * shareOf(sum(part, (layer) => layer.cost));
      x += width;
      return svg("rect", { class: tone, x: `${x - width}%`, width: `${width}%`, height: "100%" });
    });
    const figures = [own.length, costText(cost), format.percent(shareOf(cost))].map((text) =>
      el("td", { class: "number" }, text),
    );
    return el(
      "tr",
      {},
      el("td", { class: "label" }, name),
      figures,
      el("td", { class: "wide" }, el("span", { class: "meter" }, svg("svg", {}, parts))),
    );
  };
  const titles = ["Layers", timings ? "Time" : "Work", "Share"].map((text) =>
    el("th", { class: "number" }, text),
  );
  return el(
    "table",
    {},
    el("tr", {}, el("th", {}, title), titles, el("th")),
    rows.sort((a, b) => b.cost - a.cost).map(drawRow),
  );
}

function costColumns() {
  const chart = new Chart(960, 210);
  const y = chart.up(
    linearScale(0, mostCost, chart.bottom, chart.top),
    timings ? "Time" : "Multiply-adds",
    timings ? format.time : format.prefixed,
  );
  const x = chart.acrossLayers(kernels);
  const width = Math.max(Math.min(chart.column * 0.78, 40), 0.6);
  let floors = "";
  kernels.forEach((layer, place) => {
    const left = x(place) - width / 2;
    chart.mark(
      layer,
      "rect",
      { x: left, y: y(layer.cost), width, height: chart.bottom - y(layer.cost) },
      costText(layer.cost),
    );
    if (timings) floors += `M${left} ${y(Math.min(layer.time.roofline_ms, mostCost))}h${width}`;
  });
  chart.add(svg("path", { class: "floor", d: floors }));
  return [
    chart.element,
    legend(tonesOf(kernels), timings && key("dash", "The least that the roofline allows")),
  ];
}

function timeCard() {
  const shapes = Object.entries(timings?.shapes ?? {}).map(([name, shape]) => `${name} ${shape.join("×")}`);
  return card(
    "time",
    timings ? "Time" : "Work",
    timings
      ? note(
          `On ${timings.device}, with random inputs: ${shapes.join(", ")}. Timed one by one, the layers add up to ${format.time(totalCost)}.`,
        )
      : untimedNote(),
    totalCost > 0 && [
      costColumns(),
      el(
        "div",
        { class: "pair" },
        costTable(
          "Precision",
          groupBy(kernels, (layer) => TONE_NAMES[layer.tone]),
        ),
        costTable(
          "Kind",
          groupBy(kernels, (layer) => (layer.links ? "chain" : layer.kind)),
        ),
      ),
    ],
  );
}

function rooflineCard() {
  if (!timings) return card("roofline", "Roofline", untimedNote());
  const shown = kernels
    .filter((layer) => layer.time.tops > 0 && layer.bytes > 0)
    .sort((a, b) => b.cost - a.cost);
  if (shown.length === 0)
    return card("roofline", "Roofline", note("No layer multiplies, so memory alone limits them all."));
  const { roofline } = timings;
  const memoryTops = roofline.gb_per_s / 1000; // At one operation a byte.
  const roofs = [...new Set(shown.map((layer) => layer.precision))].map((tone) => ({
    tone,
    tops: roofline[`${tone}_tops`],
  }));
  const intensity = (layer) => (2 * layer.macs) / layer.bytes;
  const ridges = roofs.map((roof) => roof.tops / memoryTops);
  const spread = [...shown.map(intensity), ...ridges];
  const [least, most] = [smallest(spread, Number) / 2, largest(spread, Number) * 2];
  const speeds = [
    ...shown.map((layer) => layer.time.tops),
    ...roofs.map((roof) => roof.tops),
    least * memoryTops,
  ];

  const chart = new Chart(960, 320);
  const y = chart.up(
    logScale(smallest(speeds, Number) / 1.3, largest(speeds, Number) * 1.6, chart.bottom, chart.top),
    "10¹² operations a second",
  );
  const x = chart.across(logScale(least, most, chart.left, chart.right), "Operations a byte");
  chart.add(
    svg("path", {
      class: "roof other",
      d: `M${x(least)} ${y(least * memoryTops)}L${x(Math.max(...ridges))} ${y(Math.max(...ridges) * memoryTops)}`,
    }),
  );
  for (const [tops, same] of groupBy(roofs, (roof) => roof.tops)) {
    const name = same.map((roof) => TONE_NAMES[roof.tone]).join(", ");
    chart.add(
      svg("path", { class: `roof ${same[0].tone}`, d: `M${x(tops / memoryTops)} ${y(tops)}H${chart.right}` }),
    );
    chart.add(
      svg(
        "text",
        { class: `end toned ${same[0].tone}`, x: chart.right, y: y(tops) - 6 },
        `${name} ${format.number(tops)}`,
      ),
    );
  }
  for (const layer of shown) {
    const dot = {
      class: "dot",
      cx: x(intensity(layer)),
      cy: y(layer.time.tops),
      r: 2.5 + 7 * Math.sqrt(layer.cost / mostCost),
    };
    chart.mark(
      layer,
      "circle",
      dot,
      `${format.time(layer.cost)}, ${format.percent(layer.time.roofline_ms / layer.cost)} of the roofline`,
    );
  }
  return card(
    "roofline",
    "Roofline",
    note(
      `Each layer that multiplies; larger dots take longer. Under the slope memory is the limit (${format.number(roofline.gb_per_s)} GB/s), `,
      "and under a level line arithmetic. ",
      roofline.measured
        ? "The limits were measured here, and a layer can pass them by staying in the cache, or by saving multiplications as Winograd's method does."
        : "The limits are the chip's ratings.",
    ),
    chart.element,
    legend(tonesOf(shown)),
  );
}
