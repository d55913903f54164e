// The plan as a graph, beside a strip that shows where in it the time goes.

const BOX = { width: 276, height: 42 };
const PILL = { width: 200, height: 24 };
const LEAST_SCALE_FOR_TEXT = 0.4;
const STRIP_WIDTH = 84;

// Views move no data, so edges may pass through them. One that joins several tensors is always drawn.
function drawnGraph(withViews) {
  const isDrawn = (item) => withViews || item.kind !== "view" || item.sources.length > 1;
  const boxes = new Map();
  const links = [];
  for (const item of items.filter(isDrawn)) {
    const box = { item, weight: item.cost, ...(item.port || item.kind === "view" ? PILL : BOX) };
    const seen = new Set();
    for (let edge of item.sources) {
      while (edge && !isDrawn(edge.from)) edge = edge.from.sources[0];
      if (!edge || seen.has(edge.tensor)) continue;
      seen.add(edge.tensor);
      links.push({
        from: boxes.get(edge.from),
        to: box,
        tensor: edge.tensor,
        shift: -12 * edge.from.outputs.indexOf(edge.tensor),
      });
    }
    boxes.set(item, box);
  }
  return { boxes, links, ...layOut([...boxes.values()], links) };
}

function outlineOf({ item, width, height }) {
  const [x, y] = [-width / 2, -height / 2];
  if (item.kind === "reformat")
    return svg("path", { class: "outline", d: `M${x} 0l10 ${y}H${-x - 10}L${-x} 0l-10 ${-y}H${x + 10}Z` });
  const outline = svg("rect", { class: "outline", x, y, width, height, rx: height === PILL.height ? 12 : 6 });
  return item.links
    ? [svg("rect", { class: "outline", x: x + 4, y: y - 4, width, height, rx: 6 }), outline]
    : outline;
}

function drawBox(box) {
  const { item, x, y, width, height } = box;
  const bar = {
    class: "cost",
    x: 12 - width / 2,
    y: height / 2 - 4.5,
    width: ((width - 24) * item.cost) / mostCost,
    height: 3,
    rx: 1.5,
  };
  const attributes = {
    class: `box ${item.tone} kind-${item.kind}`,
    "data-layer": item.index,
    transform: `translate(${x} ${y})`,
    onclick: () => selection.set(item, false),
  };
  return svg(
    "g",
    attributes,
    svg("title", {}, item.name),
    outlineOf(box),
    item.cost > 0 && height === BOX.height && svg("rect", bar),
  );
}

function drawText({ item, x, y, width, height, below }) {
  const text = (kind, across, down, ...content) =>
    svg("text", { class: kind, x: x + across, y: y + down }, content);
  const tensors = [...new Set(below.map((link) => link.tensor))];
  const types = tensors.map((tensor) =>
    svg("tspan", { class: toneOfTensor(tensor) }, `${typeText(tensor)} `),
  );
  const sides = below.map((link) => Math.sign((link.via ?? link.to).x - x));
  const onLeft = sides.includes(1) && !sides.includes(-1);
  const [kind, across] = onLeft ? ["tensor end", 4 - 12 * tensors.length] : ["tensor", 8];
  const result =
    tensors.length > 0 && text(kind, across, height / 2 + 14, types, head(shapeText(tensors[0]), 30));
  if (height === PILL.height) return svg("g", {}, text("pill", 0, 4, tail(item.label, 28)), result);
  const figures = [item.error && format.db(item.error.sqnr_db), item.cost > 0 && costText(item.cost)].filter(
    Boolean,
  );
  return svg(
    "g",
    { class: item.tone },
    text("name", 12 - width / 2, -4, shortLabel(item.label, 37)),
    text("work", 12 - width / 2, 11, svg("tspan", {}, item.precision.toUpperCase()), ` ${workOf(item)}`),
    text("figures", width / 2 - 12, 11, figures.join(" · ")),
    result,
  );
}

class PlanGraph {
  matches = [];

  constructor() {
    this.shapes = svg("g");
    this.texts = svg("g", { class: "texts" });
    const drawing = svg("g", { id: "drawing" }, this.shapes, this.texts);
    this.frame = svg("svg", { id: "graph", tabindex: 0, "aria-label": "The plan as a graph" }, drawing);
    this.viewport = new Viewport(this.frame, drawing, () => this.follow());
    this.window = svg("rect", { class: "window", x: 0, width: STRIP_WIDTH });
    this.ticks = svg("path", { class: "ticks" });
    const scrub = (event) => event.buttons === 1 && this.scrub(event);
    this.strip = svg("svg", {
      id: "strip",
      preserveAspectRatio: "none",
      onpointerdown: scrub,
      onpointermove: scrub,
    });
    this.views = el("input", { type: "checkbox", onchange: () => this.redraw() });
    selection.listeners.push((item, reveal) => this.select(item, reveal));
  }

  card() {
    const button = (label, title, onclick) => el("button", { title, onclick }, label);
    const tones = new Set([
      ...kernels.map((layer) => layer.tone),
      ...items.flatMap((item) => item.outputs.map(toneOfTensor)),
    ]);
    return el(
      "section",
      { id: "plan", class: "card" },
      el(
        "div",
        { class: "toolbar" },
        el("h2", {}, "Plan"),
        searchBox((found) => this.mark(found)),
        kernels.length < layers.length &&
          el("label", { title: "Reshapes and slices that move no data" }, this.views, " Views"),
        button("−", "Zoom out", () => this.viewport.zoom(1 / 1.4)),
        button("+", "Zoom in", () => this.viewport.zoom(1.4)),
        button("Fit", "Show the whole plan", () => this.viewport.fit()),
      ),
      el(
        "div",
        { class: "stage" },
        el("div", { class: "rail" }, note(timings ? "Time" : "Multiply-adds"), this.strip),
        this.frame,
      ),
      el("div", { class: "toolbar" }, legend(tones), note("Drag to pan. Ctrl and the wheel zoom.")),
    );
  }

  // Once the frame has a size. Opens at the top, as wide as stays legible, on the costliest layer there.
  open() {
    this.draw();
    const { left, right, rows } = this.graph;
    const near = rows.slice(0, 12).flatMap((row) => row.boxes);
    const fitting = (this.viewport.width - 2 * Viewport.MARGIN) / (right - left);
    const middle = fitting >= 0.8 ? (left + right) / 2 : sum(near, (box) => box.x) / near.length;
    this.viewport.move(middle, 0, clamp(fitting, 0.8, 1));
    const first = near.filter((box) => box.y < this.viewport.visible.bottom && !box.item.port);
    selection.set((first.sort((a, b) => b.weight - a.weight)[0] ?? near[0]).item, false);
  }

  draw() {
    this.graph = this.viewport.bounds = drawnGraph(this.views.checked);
    const shapes = document.createDocumentFragment();
    for (const link of this.graph.links)
      link.element = shapes.appendChild(
        svg("path", { class: `edge ${toneOfTensor(link.tensor)}`, d: link.path }),
      );
    for (const box of this.graph.boxes.values()) box.element = shapes.appendChild(drawBox(box));
    this.shapes.replaceChildren(shapes);
    this.drawStrip();
    this.mark(this.matches);
  }

  redraw() {
    const place = this.viewport.y / this.graph.height;
    this.draw();
    this.viewport.move(this.viewport.x, place * this.graph.height);
    this.select(selection.item, this.graph.boxes.has(selection.item));
  }

  drawStrip() {
    const { rows, height } = this.graph;
    const most = largest(rows, (row) => sum(row.boxes, (box) => box.weight)) || 1;
    const bars = [];
    for (const row of rows) {
      let x = 0;
      for (const { item, weight } of row.boxes.filter((box) => box.height === BOX.height)) {
        const width = Math.max(((STRIP_WIDTH - 10) * weight) / most, item.kind === "reformat" ? 4 : 1);
        bars.push({ tone: item.tone, path: `M${x} ${row.top - 6}h${width}V${row.bottom + 6}H${x}Z` });
        x += width;
      }
    }
    const paths = [...groupBy(bars, (bar) => bar.tone)].map(([tone, own]) => [
      tone,
      own.map((bar) => bar.path).join(""),
    ]);
    this.strip.setAttribute("viewBox", `0 0 ${STRIP_WIDTH} ${height}`);
    this.strip.replaceChildren(
      ...paths.map(([tone, d]) => svg("path", { class: `mark ${tone}`, d })),
      this.window,
      this.ticks,
    );
  }

  scrub(event) {
    this.strip.setPointerCapture(event.pointerId);
    const { top, height } = this.strip.getBoundingClientRect();
    this.viewport.move(this.viewport.x, ((event.clientY - top) / height) * this.graph.height);
  }

  // Text is what makes a large drawing slow, so only what can be read has any.
  follow() {
    const { left, right, top, bottom } = this.viewport.visible;
    this.window.setAttribute("y", top);
    this.window.setAttribute("height", bottom - top);
    const far = this.frame.classList.toggle("far", this.viewport.scale < LEAST_SCALE_FOR_TEXT);
    const rows = far ? [] : this.graph.rows.filter((row) => row.bottom + ROW_GAP > top && row.top < bottom);
    const shown = rows
      .flatMap((row) => row.boxes)
      .filter((box) => box.x + box.width > left && box.x - box.width < right);
    this.texts.replaceChildren(...shown.map((box) => (box.text ??= drawText(box))));
  }

  mark(matches) {
    this.matches = matches;
    const wanted = new Set(matches);
    for (const [item, box] of this.graph.boxes) box.element.classList.toggle("match", wanted.has(item));
    const boxes = matches.map((item) => this.graph.boxes.get(item)).filter(Boolean);
    this.ticks.setAttribute("d", boxes.map((box) => `M${STRIP_WIDTH - 8} ${box.y}h8`).join(""));
  }

  select(item, reveal) {
    for (const element of this.shapes.querySelectorAll(".selected")) element.classList.remove("selected");
    if (item && reveal && !this.graph.boxes.has(item)) {
      this.views.checked = true;
      this.draw();
    }
    const box = this.graph.boxes.get(item);
    if (!box) return;
    for (const { element } of [box, ...box.above, ...box.below]) element.classList.add("selected");
    if (reveal) this.viewport.move(box.x, box.y, Math.max(this.viewport.scale, 0.8));
  }
}
