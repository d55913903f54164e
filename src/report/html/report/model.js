// The report's data, joined by layer, and what is selected.

const { plan, timings, comparison, extras } = data;

const toneOfLayer = ({ kind, precision }) => ({ reformat: "reformat", view: "other" })[kind] ?? precision;
const toneOfTensor = (tensor) =>
  "scale" in tensor ? "int8" : ({ float16: "fp16", float32: "fp32" }[tensor.dtype] ?? "other");
const TONE_NAMES = { int8: "INT8", fp16: "FP16", fp32: "FP32", reformat: "Reformat", other: "Other" };

const shapeText = (tensor) => tensor.shape.join("×") || "scalar";
const typeText = (tensor) => tensor.dtype.replace("float", "fp");

// The end of a name tells the most.
function tail(text, length) {
  const characters = [...printable(text)];
  return characters.length <= length ? characters.join("") : `…${characters.slice(1 - length).join("")}`;
}

function head(text, length) {
  const characters = [...printable(text)];
  return characters.length <= length ? characters.join("") : `${characters.slice(0, length - 1).join("")}…`;
}

// A path that is too long first loses its operator, which the layer's kind tells as well.
const shortLabel = (label, length) =>
  tail(label.length > length ? label.replace(/(?<=\/.+)\/[A-Z][A-Za-z]*$/, "") : label, length);

// PyTorch writes "layer1/layer1.0/conv1" for "layer1.0/conv1".
const withoutRepeats = (path) =>
  path
    .split("/")
    .filter((part, i, parts) => !part || !parts[i + 1]?.startsWith(`${part}.`))
    .join("/");

// A layer's name joins those of its nodes. Its label is the first of them, without the path that most share.
function labelLayers(layers) {
  const starts = layers.map((layer) => layer.name.split(/\+| \|\| /)[0] || layer.name);
  let shared = "";
  for (const part of (starts[starts.length >> 1] ?? "").split("/").slice(0, -2)) {
    if (sum(starts, (start) => start.startsWith(`${shared}${part}/`)) < 0.7 * starts.length) break;
    shared += `${part}/`;
  }
  layers.forEach((layer, i) => {
    layer.label = withoutRepeats(
      (starts[i].startsWith(shared) && starts[i].slice(shared.length)) || starts[i],
    );
  });
}

const layers = plan.layers.map((layer, index) => {
  const time = timings?.layers[index];
  const error = comparison?.layers[extras.compared[index]];
  return {
    ...layer,
    index,
    time,
    error,
    tone: toneOfLayer(layer),
    cost: time ? time.ms : layer.macs,
    sources: [],
    readers: [],
  };
});
labelLayers(layers);

const portsOf = (tensors, kind) =>
  tensors.map((tensor) => ({
    kind,
    port: true,
    name: tensor.name,
    label: tensor.name,
    tone: toneOfTensor(tensor),
    nodes: [],
    inputs: kind === "output" ? [tensor] : [],
    outputs: kind === "input" ? [tensor] : [],
    cost: 0,
    sources: [],
    readers: [],
  }));
const inputs = portsOf(plan.inputs, "input");
const outputs = portsOf(plan.outputs, "output");
const items = [...inputs, ...layers, ...outputs]; // Each comes after those that it reads.

for (const [from, output, to, input] of extras.edges) {
  const edge = { from: from < 0 ? inputs[output] : layers[from], to: to < 0 ? outputs[input] : layers[to] };
  edge.tensor = edge.from.outputs[from < 0 ? 0 : output];
  edge.from.readers.push(edge);
  edge.to.sources.push(edge);
}

const kernels = layers.filter((layer) => layer.kind !== "view");
const totalCost = sum(layers, (layer) => layer.cost);
const mostCost = largest(layers, (layer) => layer.cost);
const shareOf = (cost) => (totalCost > 0 ? cost / totalCost : 0);
const costText = (cost) => (timings ? format.time(cost) : format.prefixed(cost, "MAC"));

function groupBy(list, keyOf) {
  const groups = new Map();
  for (const item of list) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// What the layer does, in a few words.
function workOf(layer) {
  if (layer.links) return `chain of ${layer.links.length}`;
  const merged = layer.name.split(" || ").length;
  const { size = [], stride = [] } = layer.window ?? {};
  const window = size.some((taps) => taps > 1) || layer.kind === "conv" ? size.join("×") : "";
  const step = stride.some((pixels) => pixels > 1) ? `/${[...new Set(stride)].join(",")}` : "";
  return [layer.kind, window + step, merged > 1 && `×${merged}`, layer.sparsity?.chosen && "2:4"]
    .filter(Boolean)
    .join(" ");
}

const selection = {
  item: null,
  listeners: [],
  // With `reveal`, the graph moves to it.
  set(item, reveal = true) {
    this.item = item;
    for (const listener of this.listeners) listener(item, reveal);
  },
};

function layerLink(item, length = 44) {
  const onclick = (event) => {
    event.preventDefault();
    selection.set(item);
  };
  return el(
    "a",
    { href: "#plan", class: `layer-link ${item.tone}`, title: item.name, onclick },
    shortLabel(item.label, length),
  );
}
