// A flame graph. Its canvas is only as large as the window; the element around it gives the scroll bar.
/* exported Graph */
/* global amount, percent, byId, element, themeColour, prepareCanvas, fitted */
"use strict";

const ROW = 18;
const NARROWEST = 0.4;
const FRAME_INK = "#1d2330";

class Graph {
  // `onChoose` is told of the frame that was clicked or entered, if any, and of the path to it.
  constructor(card, onChoose) {
    const [canvas, scroller, details] = [".graph", ".scroller", ".details"].map((it) => card.querySelector(it));
    Object.assign(this, { card, canvas, scroller, details, onChoose, hits: null, stretch: 1 });
    canvas.addEventListener("click", (event) => this.choose(this.boxAt(event)));
    canvas.addEventListener("mousemove", (event) => this.hover(event));
    canvas.addEventListener("mouseleave", () => (byId("tip").hidden = true));
    canvas.addEventListener("keydown", (event) => this.press(event));
    canvas.addEventListener("focus", () => this.draw());
    canvas.addEventListener("blur", () => this.draw());
    scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.root && this.zoom(this.zoomed)).observe(scroller);
  }

  // The box at the end of a path of frames. One that the model lacks there has no weight.
  find(model, inverted, path) {
    if (this.own !== model.own || this.root.inverted !== inverted) this.root = model.root(inverted);
    Object.assign(this, { model, own: model.own });
    let box = this.root;
    for (const frame of path ? path.split(".").map(Number) : []) {
      if (!model.tree.frames[frame]) break;
      const absent = { frame, parent: box, depth: box.depth + 1, offset: 0, total: 0, children: [] };
      box = model.children(box).find((child) => child.frame === frame) ?? absent;
    }
    return box;
  }

  zoom(box) {
    this.zoomed = box;
    this.layOut();
    // What matters now is what it calls, so its callers may scroll away.
    const edge = this.top(Math.max(box.depth - 2, 0));
    this.scroller.scrollTop = this.root.inverted ? edge : edge + ROW - this.visibleHeight;
    this.focus(box);
  }

  // The pixels that all but the deepest few stacks need. Those are reached by scrolling.
  wantedHeight() {
    const covered = (row) => row.reduce((sum, { width }) => sum + width, 0) / this.scroller.clientWidth;
    const rows = this.rows.findIndex((row) => covered(row) < 0.02);
    const shown = rows < 0 ? this.rows.length : Math.min(rows + 3, this.rows.length);
    return Math.max(shown, 6) * ROW + this.card.offsetHeight - this.visibleHeight;
  }

  choose(box) {
    const path = [];
    for (let at = box; at?.parent; at = at.parent) path.push(at.frame);
    byId("tip").hidden = true;
    if (box) this.onChoose(box.frame, path.reverse().join("."));
  }

  layOut() {
    const { zoomed, scroller } = this;
    const width = scroller.clientWidth;
    const scale = (width * this.stretch) / zoomed.total;
    const place = (box) => ({ box, x: (box.offset - zoomed.offset) * scale, width: box.total * scale });
    this.rows = [];
    for (let box = zoomed.parent; box; box = box.parent) this.rows[box.depth] = box.total ? [{ box, x: 0, width }] : [];
    for (let level = zoomed.total ? [zoomed] : []; level.length; ) {
      this.rows.push(level.map(place));
      level = level.flatMap((box) => this.model.children(box).filter((child) => child.total * scale >= NARROWEST));
    }
    this.visibleHeight = scroller.clientHeight;
    this.height = Math.max(this.rows.length * ROW, this.visibleHeight);
    scroller.firstElementChild.style.height = `${this.height}px`;
    this.canvas.style.height = `${this.visibleHeight}px`;
  }

  top(depth) {
    return this.root.inverted ? depth * ROW : this.height - (depth + 1) * ROW;
  }

  frameOf(box) {
    return this.model.tree.frames[box.frame] ?? { name: "all", colour: "#c6ccd6" };
  }

  colourOf(box) {
    return this.frameOf(box).colour;
  }

  // One step may ask several times.
  draw() {
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() => this.rows && this.paint());
  }

  paint() {
    const context = prepareCanvas(this.canvas);
    const [ink, muted, match] = ["ink", "muted", "match"].map(themeColour);
    context.font = `11px ${themeColour("mono")}`;
    context.strokeStyle = context.fillStyle = ink;
    context.lineWidth = 2;
    const emptiness = this.zoomed.parent
      ? `Nothing is under ${this.frameOf(this.zoomed).name}.`
      : "Nothing was sampled here.";
    if (!this.zoomed.total) context.fillText(emptiness, 4, this.root.inverted ? this.visibleHeight - 12 : 12);
    const character = context.measureText("m").width;
    const focused = document.activeElement === this.canvas && this.focused;
    this.rows.forEach((row, depth) => {
      const y = this.top(depth) - this.scroller.scrollTop;
      if (y < -ROW || y > this.visibleHeight) return;
      for (const { box, x, width } of row) {
        const frame = this.frameOf(box);
        const isHit = this.hits?.[box.frame];
        const isDimmed = !isHit && (this.hits || depth < this.zoomed.depth);
        context.fillStyle = isHit ? match : isDimmed ? muted : this.colourOf(box);
        context.fillRect(x, y, width > 2 ? width - 1 : width, ROW - 1);
        if (box === focused) context.strokeRect(x + 1, y + 1, width - 3, ROW - 3);
        if (width < 20) continue;
        context.fillStyle = isDimmed ? ink : FRAME_INK;
        const label = fitted(
          (box.recurs ? "↻" : "") + (frame.short ?? frame.name),
          Math.floor((width - 6) / character),
        );
        context.fillText(label, x + 3, y + ROW / 2);
      }
    });
  }

  boxAt(event) {
    const y = event.offsetY + this.scroller.scrollTop;
    const row = this.rows[Math.floor((this.root.inverted ? y : this.height - y) / ROW)];
    return row?.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width)?.box;
  }

  measure(box) {
    const { module, kind } = this.frameOf(box);
    const facts = [amount(box.total, this.model.unit), percent(box.total, this.model.total)];
    return [...facts, box.recurs && "recursive", kind === "inlined" && kind, module && `in ${module}`]
      .filter(Boolean)
      .join(", ");
  }

  hover(event) {
    const box = this.boxAt(event);
    const tip = byId("tip");
    tip.hidden = !box;
    if (!box) return;
    tip.replaceChildren(element("b", {}, this.frameOf(box).name), this.measure(box));
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${event.clientY + 18}px`;
  }

  focus(box) {
    this.focused = box;
    const hint = box.parent ? "" : "  ·  Click a frame to zoom, or use the arrow keys and Enter";
    this.details.textContent = `${this.frameOf(box).name}: ${this.measure(box)}${hint}`;
    const y = this.top(box.depth);
    this.scroller.scrollTop = Math.min(y, Math.max(this.scroller.scrollTop, y + ROW - this.visibleHeight));
    this.draw();
  }

  press(event) {
    const box = this.focused;
    const [outward, inward] = this.root.inverted ? ["ArrowUp", "ArrowDown"] : ["ArrowDown", "ArrowUp"];
    const row = (this.rows[box.depth] ?? []).map((it) => it.box);
    const callees = (this.rows[box.depth + 1] ?? []).map((it) => it.box).filter((it) => it.parent === box);
    const moves = new Map([
      [outward, box.parent],
      [inward, callees.sort((a, b) => b.total - a.total)[0]],
      ["ArrowLeft", row[row.indexOf(box) - 1]],
      ["ArrowRight", row[row.indexOf(box) + 1]],
    ]);
    if (event.key === "Enter") this.choose(box);
    if (!moves.has(event.key)) return;
    event.preventDefault();
    this.focus(moves.get(event.key) ?? box);
  }
}
