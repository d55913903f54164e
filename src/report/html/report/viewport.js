// Panning and zooming a drawing inside an SVG element.

class Viewport {
  static MARGIN = 24;
  static MOST_SCALE = 2.5;

  // The drawing's point (x, y) lies at the frame's centre.
  x = 0;
  y = 0;
  scale = 1;

  constructor(frame, drawing, onChange) {
    Object.assign(this, { frame, drawing, onChange, bounds: { left: 0, right: 0, height: 0 } });
    frame.addEventListener("pointerdown", (event) => this.drag(event));
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    frame.addEventListener("keydown", (event) => this.key(event));
    new ResizeObserver(() => this.move(this.x, this.y)).observe(frame);
  }

  get width() {
    return this.frame.clientWidth;
  }

  get height() {
    return this.frame.clientHeight;
  }

  get visible() {
    const [across, down] = [this.width / 2 / this.scale, this.height / 2 / this.scale];
    return { left: this.x - across, right: this.x + across, top: this.y - down, bottom: this.y + down };
  }

  get fittingScale() {
    const { left, right, height } = this.bounds;
    const room = (size) => Math.max(size - 2 * Viewport.MARGIN, 1);
    return Math.min(1, room(this.width) / (right - left), room(this.height) / height);
  }

  move(x, y, scale = this.scale) {
    this.scale = clamp(scale, this.fittingScale, Viewport.MOST_SCALE);
    const reach = Math.min((this.height / 2 - Viewport.MARGIN) / this.scale, this.bounds.height / 2);
    this.x = clamp(x, this.bounds.left, this.bounds.right);
    this.y = clamp(y, reach, this.bounds.height - reach);
    const [left, top] = [this.width / 2 - this.x * this.scale, this.height / 2 - this.y * this.scale];
    this.drawing.setAttribute("transform", `translate(${left} ${top}) scale(${this.scale})`);
    this.onChange();
  }

  pan(across, down) {
    this.move(this.x + across / this.scale, this.y + down / this.scale);
  }

  // What lies that far from the frame's centre stays in place.
  zoom(factor, across = 0, down = 0) {
    const scale = clamp(this.scale * factor, this.fittingScale, Viewport.MOST_SCALE);
    const change = 1 / this.scale - 1 / scale;
    this.move(this.x + across * change, this.y + down * change, scale);
  }

  fit() {
    this.move((this.bounds.left + this.bounds.right) / 2, 0, this.fittingScale);
  }

  // The pointer is captured only once it has moved, so that a click still reaches its box.
  drag(start) {
    let last = start;
    const follow = (event) => {
      if (event.buttons === 0) return this.frame.removeEventListener("pointermove", follow);
      if (last === start && Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < 4)
        return;
      this.frame.setPointerCapture(event.pointerId);
      this.pan(last.clientX - event.clientX, last.clientY - event.clientY);
      last = event;
    };
    this.frame.addEventListener("pointermove", follow);
    window.addEventListener("pointerup", () => this.frame.removeEventListener("pointermove", follow), {
      once: true,
    });
  }

  // Until the frame has been clicked, and at the drawing's ends, the wheel scrolls the page.
  wheel(event) {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const before = [this.x, this.y];
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.frame.getBoundingClientRect();
      const factor = Math.exp(-clamp(event.deltaY * unit, -30, 30) / 120);
      this.zoom(factor, event.clientX - left - this.width / 2, event.clientY - top - this.height / 2);
      event.preventDefault();
    } else if (document.activeElement === this.frame) {
      this.pan(event.deltaX * unit, event.deltaY * unit);
      if (this.x !== before[0] || this.y !== before[1]) event.preventDefault();
    }
  }

  key(event) {
    const step = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] }[
      event.key
    ];
    const factor = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    if (step) this.pan(...step);
    else this.zoom(factor);
  }
}
