// A lane for each thread along the time axis: when it ran, waited for a CPU, and slept.
/* exported Lanes */
/* global amount, byId, element, swatch, themeColour, prepareCanvas */
"use strict";

const LANE = 20;
const MOST_LANES = 200;
const SLICES = 600;
const STATES = ["running", "waiting for a CPU", "asleep"];
const STATE_COLOURS = ["running", "runnable", "asleep"];

const stateOf = ({ state }) => (state === undefined ? 0 : state === "R" ? 1 : 2);

class Lanes {
  constructor(view) {
    Object.assign(this, { view, canvas: byId("lanes"), lanes: [] });
    this.canvas.addEventListener("keydown", (event) => this.press(event));
  }

  // The threads that have run most come first.
  listThreads(model) {
    const byThread = new Map();
    model.labels.forEach((set, row) => {
      const labels = model.labelSets[set];
      if (labels.tid === undefined) return;
      if (!byThread.has(labels.tid)) byThread.set(labels.tid, { ...labels, totals: [0, 0, 0] });
      const lane = byThread.get(labels.tid);
      lane.totals[stateOf(labels)] += model.weights[row];
      lane.isKept ||= model.isKept[set];
    });
    const inProcess = (lane) => !this.view.get("label.pid") || this.view.get("label.pid") === `=${lane.pid}`;
    const busier = (a, b) => b.totals[0] - a.totals[0] || b.totals[1] - a.totals[1] || a.tid - b.tid;
    return [...byThread.values()].filter(inProcess).sort(busier);
  }

  rebuild(model, length) {
    const all = this.listThreads(model);
    Object.assign(this, { model, length, left: Math.max(all.length - MOST_LANES, 0) });
    this.lanes = model.unit === "nanoseconds" && (all.length > 1 || model.is_wall) ? all.slice(0, MOST_LANES) : [];
    const byThread = new Map(this.lanes.map((lane) => [lane.tid, lane]));
    for (const lane of this.lanes) lane.slices = new Float32Array(3 * SLICES);
    const { microseconds, lengths, rows, weights } = model.timeline;
    const slice = length / SLICES;
    microseconds.forEach((time, i) => {
      const labels = model.labelSets[model.labels[rows[i]]];
      const slices = byThread.get(labels.tid)?.slices;
      const end = (time + (lengths?.[i] || weights[i] / 1000)) / slice;
      for (let at = Math.floor(time / slice); slices && at < end && at < SLICES; at++) {
        slices[3 * at + stateOf(labels)] += Math.min(end, at + 1) - Math.max(time / slice, at);
      }
    });
    byId("threads").hidden = !this.lanes.length;
    this.canvas.style.height = `${(this.lanes.length + Boolean(this.left)) * LANE}px`;
  }

  choiceOf(lane) {
    return lane ? { "label.tid": `=${lane.tid}` } : {};
  }

  choiceAt(event) {
    return this.choiceOf(this.lanes[Math.floor(event.offsetY / LANE)]);
  }

  press(event) {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    const chosen = this.lanes.findIndex((lane) => this.view.get("label.tid") === `=${lane.tid}`);
    const next = Math.min(chosen + (event.key === "ArrowUp" ? -1 : 1), this.lanes.length - 1);
    this.view.set({ "label.tid": "", ...this.choiceOf(this.lanes[next]) }, chosen >= 0);
    byId("threads").scrollTop = (next - 2) * LANE;
  }

  showKey() {
    const keys = STATES.map((name, state) => {
      const weight = this.model.weightOf((labels) => stateOf(labels) === state);
      return element("span", {}, swatch(`var(--${STATE_COLOURS[state]})`), `${name} ${amount(weight, "nanoseconds")}`);
    });
    byId("states").replaceChildren(...(this.model.is_wall ? keys : []));
  }

  draw(range) {
    this.showKey();
    if (!this.lanes.length) return;
    const context = prepareCanvas(this.canvas);
    const { clientWidth, clientHeight } = this.canvas;
    const colours = STATE_COLOURS.map(themeColour);
    const [card, ink] = [themeColour("card"), themeColour("ink")];
    const edge = (at) => Math.round(((at * clientWidth) / SLICES) * devicePixelRatio) / devicePixelRatio;
    this.lanes.forEach(({ slices, isKept }, index) => {
      context.globalAlpha = isKept ? 1 : 0.35;
      for (let at = 0; at < SLICES; at++) {
        const whole = Math.max(slices[3 * at] + slices[3 * at + 1] + slices[3 * at + 2], 1);
        for (let state = 0, y = (index + 1) * LANE - 2; state < 3; state++) {
          const height = ((LANE - 2) * slices[3 * at + state]) / whole;
          context.fillStyle = colours[state];
          if (height) context.fillRect(edge(at), (y -= height), edge(at + 1) - edge(at), height);
        }
      }
    });
    Object.assign(context, { globalAlpha: 0.7, fillStyle: card });
    if (range) {
      const [from, to] = range.map((time) => Math.min(time / this.length, 1) * clientWidth);
      context.fillRect(0, 0, from, clientHeight);
      context.fillRect(to, 0, clientWidth - to, clientHeight);
    }
    Object.assign(context, { globalAlpha: 1, fillStyle: ink, font: "11px system-ui, sans-serif" });
    const names = this.lanes.map(({ tid }) => `${this.model.threadNames.get(tid) ?? ""} ${tid}`);
    if (this.left) names.push(`and ${amount(this.left)} threads that ran less`);
    names.forEach((name, index) => context.fillText(name, 4, (index + 0.5) * LANE - 1));
  }
}
