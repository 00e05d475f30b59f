// The time heat map. Time runs up each column and then to the right, so periodic work makes stripes.
/* exported HeatMap */
/* global amount, byId, themeColour, prepareCanvas */
"use strict";

const AXIS = 16;
const MOST_COLUMNS = 200;

// The least of 1, 2, 5, 10, 20... that is not below the value.
function roundStep(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value);
}

// The microseconds that a sample with no length stands for, among those that have one.
function meanTick({ lengths, weights }) {
  const ticks = weights.filter((_, sample) => !lengths[sample]);
  return ticks.reduce((sum, weight) => sum + weight, 0) / 1000 / (ticks.length || 1);
}

class HeatMap {
  // `onSelect` is told when `range` changes.
  constructor(model, onSelect) {
    Object.assign(this, { model, onSelect, canvas: byId("heat"), selection: null });
    const { microseconds, lengths } = model.timeline;
    const length = microseconds.reduce((end, time) => Math.max(end, time + 1), model.timeline.length);
    // With few ticks to a cell, the map would show only the beat of the sampling clock. Waits have no beat.
    const cells = lengths ? length / (8 * meanTick(model.timeline)) : microseconds.length / 8;
    this.span = roundStep(length / Math.max(10, Math.min(MOST_COLUMNS, cells)));
    this.columns = Math.ceil(length / this.span);
    this.rows = [10, 5, 2].find((rows) => rows * this.columns <= cells) ?? 1;

    this.canvas.addEventListener("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.selection = [this.columnAt(event), this.columnAt(event)];
      this.draw();
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (!this.canvas.hasPointerCapture(event.pointerId) || !this.selection) return;
      this.selection[1] = this.columnAt(event);
      this.draw();
    });
    this.canvas.addEventListener("pointerup", () => onSelect());
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    byId("whole").addEventListener("click", () => this.select(null));
    new ResizeObserver(() => this.sums && this.draw()).observe(this.canvas);
    byId("time").hidden = false;
  }

  get range() {
    return this.selection && [Math.min(...this.selection) * this.span, (Math.max(...this.selection) + 1) * this.span];
  }

  select(selection) {
    this.selection = selection;
    this.onSelect();
  }

  clamp(column) {
    return Math.max(0, Math.min(this.columns - 1, Math.floor(column)));
  }

  columnAt(event) {
    return this.clamp((event.offsetX / this.canvas.clientWidth) * this.columns);
  }

  press(event) {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    event.preventDefault();
    const moved = this.selection ? this.clamp(this.selection[1] + (event.key === "ArrowLeft" ? -1 : 1)) : 0;
    this.select([event.shiftKey && this.selection ? this.selection[0] : moved, moved]);
  }

  rebuild() {
    const { microseconds, lengths, entries } = this.model.timeline;
    const edge = (cell) => (cell * this.span) / this.rows;
    this.sums = new Float64Array(this.columns * this.rows);
    microseconds.forEach((time, i) => {
      if (!this.model.keepsEntry(entries[i])) return;
      const end = time + (lengths?.[i] ?? 0);
      for (let cell = Math.floor((time * this.rows) / this.span); edge(cell) <= end; cell++) {
        this.sums[cell] += this.model.weightWithin(i, edge(cell), edge(cell + 1));
      }
    });
    this.draw();
  }

  draw() {
    const { range, canvas } = this;
    const context = prepareCanvas(canvas);
    const width = canvas.clientWidth / this.columns;
    const height = (canvas.clientHeight - AXIS) / this.rows;
    const hottest = Math.max(...this.sums) || 1;
    const [heat, faint] = [themeColour("heat"), themeColour("faint")];
    this.sums.forEach((sum, cell) => {
      const column = Math.floor(cell / this.rows);
      const selected = !range || (column * this.span >= range[0] && column * this.span < range[1]);
      context.fillStyle = sum && selected ? heat : faint;
      context.globalAlpha = sum ? (0.15 + (0.85 * sum) / hottest) * (selected ? 1 : 0.5) : 0.07;
      context.fillRect(column * width, (this.rows - 1 - (cell % this.rows)) * height, width - 1, height - 0.5);
    });

    const time = (microseconds) => amount(microseconds * 1000, "nanoseconds");
    context.globalAlpha = 1;
    context.fillStyle = faint;
    context.font = "11px system-ui, sans-serif";
    for (let column = 0; column < this.columns; column += roundStep(90 / width)) {
      context.fillText(time(column * this.span), column * width, canvas.clientHeight - AXIS / 2 + 1);
    }
    byId("whole").hidden = !range;
    byId("range").textContent = range
      ? `${time(range[0])} to ${time(range[1])}`
      : `A column is ${time(this.span)}. Drag to narrow the graph and the tables.`;
  }
}
