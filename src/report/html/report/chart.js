// Axes, legends and marks that the charts share.

// Both give a function from a value to a position, with the `ticks` that its axis should have.
function linearScale(low, high, from, to) {
  const rough = (high - low || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; ++i) ticks.push(i * step);
  return Object.assign((value) => from + ((to - from) * (value - low)) / (high - low || 1), { ticks });
}

function logScale(low, high, from, to) {
  const inner = linearScale(Math.log10(low), Math.log10(high), from, to);
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; ++power)
    for (const factor of high / low < 500 ? [1, 3] : [1]) ticks.push(factor * 10 ** power);
  return Object.assign((value) => inner(Math.log10(value)), {
    ticks: ticks.filter((tick) => tick >= low && tick <= high),
  });
}

class Chart {
  constructor(width, height) {
    Object.assign(this, { left: 62, right: width - 12, top: 24, bottom: height - 38 });
    this.element = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}` });
    this.marks = new Map();
    selection.listeners.push((item) => {
      for (const mark of this.element.querySelectorAll(".selected")) mark.classList.remove("selected");
      for (const mark of this.marks.get(item) ?? []) mark.classList.add("selected");
    });
  }

  add(...children) {
    fill(this.element, {}, children);
  }

  across(scale, title, text = format.number) {
    for (const tick of scale.ticks)
      this.add(svg("text", { class: "middle", x: scale(tick), y: this.bottom + 15 }, text(tick)));
    this.add(svg("path", { class: "axis", d: `M${this.left} ${this.bottom}H${this.right}` }));
    this.add(svg("text", { class: "end", x: this.right, y: this.bottom + 32 }, title));
    return scale;
  }

  up(scale, title, text = format.number) {
    for (const tick of scale.ticks) {
      this.add(svg("path", { class: "grid", d: `M${this.left} ${scale(tick)}H${this.right}` }));
      this.add(svg("text", { class: "end", x: this.left - 7, y: scale(tick) + 4 }, text(tick)));
    }
    this.add(svg("text", { x: 0, y: 11 }, title));
    return scale;
  }

  // Gives each of these layers a column, and returns the position of a column's middle.
  acrossLayers(shown) {
    this.column = (this.right - this.left) / shown.length;
    const scale = linearScale(-0.5, shown.length - 0.5, this.left, this.right);
    scale.ticks = scale.ticks.filter(Number.isInteger);
    return this.across(scale, "Layers in running order", (place) => `#${shown[place].index}`);
  }

  // A shape that stands for a layer: it has a tooltip, and a click selects the layer.
  mark(layer, tag, { class: kind = "", ...attributes }, tip) {
    const all = { class: `mark ${layer.tone} ${kind}`, onclick: () => selection.set(layer), ...attributes };
    const mark = svg(tag, all, svg("title", {}, `${layer.label}: ${tip}`));
    this.marks.set(layer, [...(this.marks.get(layer) ?? []), mark]);
    this.add(mark);
  }
}

const key = (kind, text) => el("span", { class: `key ${kind}` }, text);

function legend(tones, ...more) {
  const shown = Object.entries(TONE_NAMES).filter(([tone]) => tones.has(tone));
  return el(
    "div",
    { class: "legend" },
    shown.map(([tone, name]) => key(tone, name)),
    more,
  );
}

const tonesOf = (shown) => new Set(shown.map((layer) => layer.tone));
const meter = (tone, share) =>
  el(
    "span",
    { class: `meter ${tone}` },
    svg("svg", {}, svg("rect", { width: `${100 * share}%`, height: "100%" })),
  );

// A long list that begins with its first few entries. Returns the function that fills it, and its button.
function shortList(container, few, draw) {
  let all = [];
  let whole = false;
  const show = (entries = all) => {
    all = entries;
    container.replaceChildren();
    fill(container, {}, (whole ? all : all.slice(0, few)).map(draw));
    button.hidden = all.length <= few;
    button.textContent = whole ? `Show ${few}` : `Show all ${all.length}`;
  };
  const toggle = () => {
    whole = !whole;
    show();
  };
  const button = el("button", { class: "more", onclick: toggle });
  return { show, button };
}
