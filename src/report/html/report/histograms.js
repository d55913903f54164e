// Each quantized tensor's values, with the range that its codes cover.

const { histograms } = extras;
const gridOf = ({ scale, zero_point }) => `${scale} ${zero_point}`;
const histogramsByCodes = new Map(histograms.map((histogram) => [histogram.codes, histogram]));
const histogramsByGrid = groupBy(histograms, gridOf);
// Some are never stored as codes: the kernel that reads them rounds them itself.
const storedGrids = new Set(items.flatMap((item) => item.outputs.map(gridOf)));
const unstored = histograms.filter((histogram) => !storedGrids.has(gridOf(histogram)));
const histogramsByFloats = new Map(unstored.map((histogram) => [histogram.tensor, histogram]));

// A tensor that is only moved, as by a pool or a Concat, shares the range that was chosen for another.
function histogramOf(tensor) {
  if (!("scale" in tensor)) return histogramsByFloats.get(tensor.name);
  const alike = histogramsByGrid.get(gridOf(tensor)) ?? [];
  return histogramsByCodes.get(tensor.name) ?? (alike.length === 1 ? alike[0] : null);
}

for (const { kind, inputs, outputs } of layers) {
  const viewed = kind === "view" && inputs.length === 1 && histogramsByCodes.get(inputs[0].name);
  if (viewed && !histogramsByCodes.has(outputs[0].name)) histogramsByCodes.set(outputs[0].name, viewed);
}

for (const item of items) {
  for (const tensor of [...item.outputs, ...item.inputs]) {
    const histogram = histogramOf(tensor);
    if (histogram && (!histogram.item || (tensor.name === histogram.codes && !histogram.exact)))
      Object.assign(histogram, { item, exact: tensor.name === histogram.codes });
  }
}

const codesUsed = ({ min, max, low, high, scale }) =>
  Math.round((Math.min(max, high) - Math.max(min, low)) / scale) + 1;

// Heights are logarithmic, since it is the rare values that decide a range.
function drawHistogram(histogram, width) {
  const { from, to, low, high, min, max, shares } = histogram;
  const [top, bottom] = [6, 64];
  const x = linearScale(from, to, 3, width - 3);
  const filled = shares.filter((share) => share > 0);
  const y = logScale(smallest(filled, Number) / 4, largest(filled, Number), bottom, top);
  const step = (to - from) / shares.length;
  const outline = (left, right) => {
    const bars = shares.map((share, i) => {
      const [start, end] = [Math.max(from + i * step, left), Math.min(from + (i + 1) * step, right)];
      return share > 0 && start < end
        ? `M${x(start).toFixed(1)} ${bottom}V${y(share).toFixed(1)}H${x(end).toFixed(1)}V${bottom}`
        : "";
    });
    return bars.join("");
  };
  const label = (kind, at, text) => svg("text", { class: kind, x: at, y: bottom + 13 }, text);
  const [left, right] = [x(low), x(high)];
  return svg(
    "svg",
    { class: "chart histogram", viewBox: `0 0 ${width} 80` },
    svg(
      "title",
      {},
      `Values from ${format.number(min)} to ${format.number(max)}; codes from ${format.number(low)} to ${format.number(high)}`,
    ),
    svg("rect", { class: "range", x: left, y: 2, width: right - left, height: bottom - 2 }),
    svg("path", { class: "kept", d: outline(low, high) }),
    svg("path", { class: "clipped", d: outline(from, low) + outline(high, to) }),
    svg("path", { class: "axis", d: `M0 ${bottom}H${width}` }),
    svg("path", { class: "limits", d: `M${left} 2V${bottom + 3}M${right} 2V${bottom + 3}` }),
    label(left < 24 ? "" : "middle", left < 24 ? left - 2 : left, format.number(low)),
    label(right > width - 24 ? "end" : "middle", right > width - 24 ? right + 2 : right, format.number(high)),
  );
}

function histogramCaption(histogram) {
  const { clipped_share: share, min, max, low, high } = histogram;
  const furthest = max - high > low - min ? max : min;
  if (share === 0) return note(`None clipped; spans ${format.count(codesUsed(histogram), "code")}`);
  return note(
    el("span", { class: share >= 0.01 && "warning" }, `${format.percent(share)} clipped`),
    `, as far as ${format.number(furthest)}`,
  );
}

function histogramsCard() {
  const quantized = items.some((item) => item.outputs.some((tensor) => "scale" in tensor));
  if (histograms.length === 0) {
    const remedy = comparison
      ? "This data gave no histograms: no tensor that a layer reads rounded had finite values."
      : [
          "This engine holds no histograms. Build it with --calib, or measure them on your data: ",
          el("code", {}, COMPARE_COMMAND),
        ];
    return card(
      "histograms",
      "Quantized tensors",
      note(quantized ? remedy : "No tensor is stored quantized, so there are no histograms."),
    );
  }
  const orders = {
    "In running order": (histogram) => histogram.item?.index ?? (histogram.item ? -1 : layers.length),
    "Most clipped first": (histogram) => -histogram.clipped_share,
    "Fewest codes first": codesUsed,
  };
  const gallery = el("div", { class: "gallery" });
  const list = shortList(gallery, 16, (histogram) =>
    el(
      "figure",
      { onclick: () => histogram.item && selection.set(histogram.item) },
      el(
        "figcaption",
        { title: histogram.tensor },
        tail(withoutRepeats(histogram.tensor).replace(/_output_0$/, ""), 32),
      ),
      drawHistogram(histogram, 220),
      histogramCaption(histogram),
    ),
  );
  const sort = () =>
    list.show([...histograms].sort((a, b) => orders[order.value](a) - orders[order.value](b)));
  const order = el(
    "select",
    { "aria-label": "Order", onchange: sort },
    Object.keys(orders).map((name) => el("option", {}, name)),
  );
  sort();
  const source = comparison
    ? `on ${format.count(comparison.probed_samples, "sample")} of the data`
    : "in calibration";
  return card(
    "histograms",
    "Quantized tensors",
    el(
      "div",
      { class: "toolbar" },
      note(
        `Their float values ${source}, counted on a log scale. The codes cover the shaded range; red is clipped.`,
      ),
      order,
    ),
    gallery,
    list.button,
  );
}
