// The time axis, with a span to choose. In its heat map time runs up each column, so periodic work makes stripes.
/* exported TimeView */
/* global Lanes, amount, byId, themeColour, prepareCanvas */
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

class TimeView {
  constructor(view) {
    Object.assign(this, { view, canvas: byId("heat"), lanes: new Lanes(view) });
    for (const canvas of [this.canvas, this.lanes.canvas]) this.listen(canvas);
    for (const name of ["from", "to"]) {
      byId(name).addEventListener("change", ({ target }) => view.set({ [name]: target.value }));
    }
    byId("whole").addEventListener("click", () => view.set({ from: "", to: "" }));
    new ResizeObserver(() => this.sums && this.draw()).observe(this.canvas);
  }

  // In microseconds; null for all the time.
  static rangeOf(view) {
    const [from, to] = ["from", "to"].map((name) => Math.round(parseFloat(view.get(name)) * 1e6));
    return isNaN(from) && isNaN(to) ? null : [from || 0, isNaN(to) ? Infinity : to].sort((a, b) => a - b);
  }

  // A drag chooses a span. On a thread's lane it chooses the thread too, and a click there only that.
  listen(canvas) {
    const columnAt = (event) => this.clamp((event.offsetX / canvas.clientWidth) * this.columns);
    let thread;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.dragged = [columnAt(event), columnAt(event)];
      thread = canvas === this.canvas ? null : this.lanes.choiceAt(event);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!this.dragged) return;
      this.dragged[1] = columnAt(event);
      this.draw();
    });
    canvas.addEventListener("pointercancel", () => this.draw((this.dragged = null)));
    canvas.addEventListener("pointerup", () => {
      const { dragged } = this;
      this.dragged = null;
      if (dragged) this.view.set({ ...thread, ...(thread && dragged[0] === dragged[1] ? {} : this.choiceOf(dragged)) });
    });
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  spanOf(columns) {
    return [Math.min(...columns) * this.span, (Math.max(...columns) + 1) * this.span];
  }

  choiceOf(columns) {
    const [from, to] = this.spanOf(columns);
    return { from: from / 1e6, to: to / 1e6 };
  }

  clamp(column) {
    return Math.max(0, Math.min(this.columns - 1, Math.floor(column)));
  }

  press(event) {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    event.preventDefault();
    const range = TimeView.rangeOf(this.view);
    const [first, last] = range ? [this.clamp(range[0] / this.span), this.clamp((range[1] - 1) / this.span)] : [0, -1];
    const moved = this.clamp(last + (event.key === "ArrowLeft" ? -1 : 1));
    this.view.set(this.choiceOf([event.shiftKey ? first : moved, moved]), Boolean(range));
  }

  measureOut(model) {
    const { microseconds, lengths } = model.timeline;
    const length = microseconds.reduce((end, time) => Math.max(end, time + 1), model.timeline.length);
    // With few ticks to a cell, the map would show only the beat of the sampling clock. Waits have no beat.
    const cells = lengths ? length / (8 * meanTick(model.timeline)) : microseconds.length / 8;
    this.span = roundStep(length / Math.max(10, Math.min(MOST_COLUMNS, model.is_wall ? Infinity : cells)));
    this.columns = Math.ceil(length / this.span);
    this.rows = [10, 5, 2].find((rows) => rows * this.columns <= cells) ?? 1;
  }

  // `choice` stands for the labels that the model is narrowed to.
  show(model, choice) {
    byId("time").hidden = !model.timeline;
    byId("untimed").hidden = Boolean(model.timeline) || !model.could_have_times;
    if (!model.timeline) return;
    if (this.view.affects("time", model, choice)) {
      this.model = model;
      this.measureOut(model);
      this.sumCells();
      this.lanes.rebuild(model, this.columns * this.span);
    }
    this.canvas.classList.toggle("axis", model.is_wall); // every thread weighs the same at all times
    for (const name of ["from", "to"]) byId(name).value = this.view.get(name);
    byId("from").placeholder = 0;
    byId("to").placeholder = (this.columns * this.span) / 1e6;
    this.draw();
  }

  sumCells() {
    const { model } = this;
    const { microseconds, lengths, rows } = model.timeline;
    const edge = (cell) => (cell * this.span) / this.rows;
    this.sums = new Float64Array(this.columns * this.rows);
    microseconds.forEach((time, i) => {
      if (!model.isKept[model.labels[rows[i]]]) return;
      const end = time + (lengths?.[i] ?? 0);
      for (let cell = Math.floor((time * this.rows) / this.span); edge(cell) <= end; cell++) {
        this.sums[cell] += model.weightWithin(i, edge(cell), edge(cell + 1));
      }
    });
  }

  draw() {
    const { canvas } = this;
    const range = this.dragged ? this.spanOf(this.dragged) : TimeView.rangeOf(this.view);
    const context = prepareCanvas(canvas);
    const width = canvas.clientWidth / this.columns;
    const height = (canvas.clientHeight - AXIS) / this.rows;
    const hottest = Math.max(...this.sums) || 1;
    const [heat, faint] = [themeColour("heat"), themeColour("faint")];
    for (let cell = 0; height > 0 && cell < this.sums.length; cell++) {
      const [sum, column] = [this.sums[cell], Math.floor(cell / this.rows)];
      const selected = !range || ((column + 1) * this.span > range[0] && column * this.span < range[1]);
      context.fillStyle = sum && selected ? heat : faint;
      context.globalAlpha = sum ? (0.15 + (0.85 * sum) / hottest) * (selected ? 1 : 0.5) : 0.07;
      context.fillRect(
        column * width,
        (this.rows - 1 - (cell % this.rows)) * height,
        width > 4 ? width - 1 : width,
        height - 0.5,
      );
    }

    const time = (microseconds) => amount(microseconds * 1000, "nanoseconds");
    context.globalAlpha = 1;
    context.fillStyle = faint;
    context.font = "11px system-ui, sans-serif";
    for (let column = 0; column * width + 44 < canvas.clientWidth; column += roundStep(70 / width)) {
      context.fillText(time(column * this.span), column * width, canvas.clientHeight - AXIS / 2 + 1);
    }
    byId("whole").hidden = !range;
    byId("range").textContent = range
      ? `${time(range[0])} to ${time(Math.min(range[1], this.columns * this.span))}`
      : `A column is ${time(this.span)}. Drag to narrow the graph and the tables.`;
    this.lanes.draw(range);
  }
}
