// Numbers as people read them, and small helpers for the page.
/* exported amount, percent, byId, element, swatch, fact, themeColour, prepareCanvas */
"use strict";

const SCALES = new Map([
  [
    "nanoseconds",
    [
      [1e9, "s"],
      [1e6, "ms"],
      [1e3, "µs"],
      [1, "ns"],
    ],
  ],
  [
    "bytes",
    [
      [2 ** 40, "TiB"],
      [2 ** 30, "GiB"],
      [2 ** 20, "MiB"],
      [2 ** 10, "KiB"],
      [1, "B"],
    ],
  ],
]);
const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

function amount(value, unit) {
  const [size, name] = SCALES.get(unit)?.find(([least]) => value >= least) ?? [];
  if (!size) return grouped.format(value);
  const scaled = value / size;
  return `${scaled.toFixed(scaled >= 100 || size === 1 ? 0 : scaled >= 10 ? 1 : 2)} ${name}`;
}

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

function byId(id) {
  return document.getElementById(id);
}

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

function fact(label, value, title, isAlarming) {
  return element(
    "div",
    { title, className: isAlarming ? "alarm" : "" },
    element("dt", {}, label),
    element("dd", {}, value),
  );
}

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

// Clears a canvas, and returns a context that draws in the page's pixels at the screen's resolution.
function prepareCanvas(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}
