// The flame graph. Its canvas is only as large as the window; the element around it gives the scroll bar.
/* exported Graph */
/* global amount, percent, byId, element, themeColour, prepareCanvas */
"use strict";

const ROW = 18;
const NARROWEST = 0.4;

class Graph {
  // `onChoose` is told of the frame that was clicked or entered.
  constructor(model, onChoose) {
    Object.assign(this, { model, onChoose, canvas: byId("graph"), scroller: byId("scroller"), hits: null });
    this.canvas.addEventListener("click", (event) => this.choose(this.nodeAt(event)));
    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", () => (byId("tip").hidden = true));
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.root && this.zoom(this.zoomed)).observe(this.scroller);
  }

  // Starts from the model anew, and stays zoomed as far as the same path still exists.
  rebuild(inverted) {
    const path = [];
    for (let node = this.zoomed; node?.parent && node.inverted === inverted; node = node.parent) {
      path.unshift(node.frame);
    }
    let node = (this.root = this.model.root(inverted));
    for (const frame of path) {
      const next = this.model.children(node).find((child) => child.frame === frame);
      if (!next) break;
      node = next;
    }
    this.zoom(node);
  }

  zoom(node) {
    this.zoomed = node;
    byId("reset").hidden = node === this.root;
    this.layOut();
    // What matters now is what it calls, so its callers may scroll away.
    const edge = this.top(Math.max(node.depth - 2, 0));
    this.scroller.scrollTop = this.root.inverted ? edge : edge + ROW - this.visibleHeight;
    this.focus(node);
  }

  // Deep stacks get most of the window, and the tables move below it.
  claimRoom() {
    const card = byId("stacks");
    const wanted = this.rows.length * ROW + card.offsetHeight - this.visibleHeight;
    card.style.minHeight = `max(200px, min(${wanted}px, 100vh - ${card.offsetTop + 110}px))`;
  }

  choose(node) {
    if (!node) return;
    this.zoom(node);
    if (node.parent) this.onChoose(node.frame);
  }

  layOut() {
    const { zoomed, scroller } = this;
    const width = scroller.clientWidth;
    const scale = width / zoomed.total;
    const place = (node) => ({ node, x: (node.offset - zoomed.offset) * scale, width: node.total * scale });
    this.rows = [];
    for (let node = zoomed.parent; node; node = node.parent) this.rows[node.depth] = [{ node, x: 0, width }];
    for (let level = zoomed.total ? [zoomed] : []; level.length; ) {
      this.rows.push(level.map(place));
      level = level.flatMap((node) => this.model.children(node).filter((child) => child.total * scale >= NARROWEST));
    }
    this.visibleHeight = scroller.clientHeight;
    this.height = Math.max(this.rows.length * ROW, this.visibleHeight);
    byId("extent").style.height = `${this.height}px`;
    this.canvas.style.height = `${this.visibleHeight}px`;
  }

  top(depth) {
    return this.root.inverted ? depth * ROW : this.height - (depth + 1) * ROW;
  }

  frameOf(node) {
    return this.model.frames[node.frame] ?? { name: "all", colour: "#c6ccd6" };
  }

  draw() {
    const context = prepareCanvas(this.canvas);
    const muted = themeColour("muted");
    context.font = `11px ${themeColour("mono")}`;
    context.strokeStyle = context.fillStyle = themeColour("ink");
    context.lineWidth = 2;
    if (!this.rows.length) context.fillText("Nothing was sampled here.", 4, 12);
    const character = context.measureText("m").width;
    this.rows.forEach((row, depth) => {
      const y = this.top(depth) - this.scroller.scrollTop;
      if (y < -ROW || y > this.visibleHeight) return;
      context.globalAlpha = depth < this.zoomed.depth ? 0.6 : 1;
      for (const { node, x, width } of row) {
        const frame = this.frameOf(node);
        context.fillStyle = !this.hits ? frame.colour : this.hits[node.frame] ? "#f56ad2" : muted;
        context.fillRect(x, y, width > 2 ? width - 1 : width, ROW - 1);
        if (node === this.focused && node.parent) context.strokeRect(x + 1, y + 1, width - 3, ROW - 3);
        const label = frame.short ?? frame.name;
        const room = Math.floor((width - 7) / character);
        context.fillStyle = "#1d2330";
        if (room < 3) continue;
        context.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, x + 4, y + ROW / 2);
      }
    });
  }

  nodeAt(event) {
    const y = event.offsetY + this.scroller.scrollTop;
    const row = this.rows[Math.floor((this.root.inverted ? y : this.height - y) / ROW)];
    return row?.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width)?.node;
  }

  measure(node) {
    const { module, kind } = this.frameOf(node);
    const facts = [amount(node.total, this.model.unit), percent(node.total, this.model.total)];
    return [...facts, kind === "inlined" && kind, module && `in ${module}`].filter(Boolean).join(", ");
  }

  hover(event) {
    const node = this.nodeAt(event);
    const tip = byId("tip");
    tip.hidden = !node;
    if (!node) return;
    tip.replaceChildren(element("b", {}, this.frameOf(node).name), this.measure(node));
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${event.clientY + 18}px`;
  }

  focus(node) {
    this.focused = node;
    const hint = node.parent ? "" : "  ·  Click a frame to zoom, or use the arrow keys and Enter";
    byId("details").textContent = `${this.frameOf(node).name}: ${this.measure(node)}${hint}`;
    const y = this.top(node.depth);
    this.scroller.scrollTop = Math.min(y, Math.max(this.scroller.scrollTop, y + ROW - this.visibleHeight));
    this.draw();
  }

  press(event) {
    const node = this.focused;
    const [outward, inward] = this.root.inverted ? ["ArrowUp", "ArrowDown"] : ["ArrowDown", "ArrowUp"];
    const row = (this.rows[node.depth] ?? []).map((box) => box.node);
    const callees = (this.rows[node.depth + 1] ?? []).map((box) => box.node).filter((it) => it.parent === node);
    const moves = new Map([
      [outward, node.parent],
      [inward, callees.sort((a, b) => b.total - a.total)[0]],
      ["ArrowLeft", row[row.indexOf(node) - 1]],
      ["ArrowRight", row[row.indexOf(node) + 1]],
    ]);
    if (event.key === "Enter") this.choose(node);
    if (!moves.has(event.key)) return;
    event.preventDefault();
    this.focus(moves.get(event.key) ?? node);
  }
}
