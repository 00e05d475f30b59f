// Zoom and search for the SVG flame graph. Each box says where it is: start, share and depth.
/* global matcher */
"use strict";
(() => {
  const MARGIN = 12;
  const CHARACTER = 6.65;
  const SLACK = 1e-8;
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const svg = document.documentElement;
  const byId = (id) => document.getElementById(id);
  const height = Number(svg.getAttribute("height"));

  function append(parent, namespace, tag, attributes) {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return parent.appendChild(element);
  }

  const boxes = new Map();
  for (const group of byId("frames").children) {
    const [start, share, depth] = group.dataset.at.split(" ").map(Number);
    const [title, rect, text] = group.children;
    const [name, remark] = title.textContent.split("\n");
    const label = group.dataset.short ?? name;
    boxes.set(group, { group, rect, text, start, share, depth, name, remark, label });
  }
  const [root] = boxes.values();
  if (!root) return;
  let zoomed = root;

  const holder = append(byId("right"), SVG, "foreignObject", { x: -520, y: 6, width: 520, height: 28 });
  const controls = append(holder, HTML, "div", { class: "controls" });
  const matched = append(controls, HTML, "span", { id: "matched" });
  const reset = append(controls, HTML, "button", { id: "reset" });
  const search = append(controls, HTML, "input", { id: "search", placeholder: "Search ( / )", type: "search" });
  reset.textContent = "Reset zoom";
  const footer = append(svg, SVG, "g", { id: "footer" });
  append(footer, SVG, "rect", { class: "paper", width: "100%", height: 28 });
  const details = append(footer, SVG, "text", { id: "details", x: MARGIN, y: 18 });

  function place(box, x, width) {
    box.rect.setAttribute("x", x);
    box.rect.setAttribute("width", width > 2 ? width - 0.6 : width);
    const room = Math.floor((width - 6) / CHARACTER);
    if (room < 3 && !box.text) return;
    box.text ??= append(box.group, SVG, "text", { y: Number(box.rect.getAttribute("y")) + 12 });
    box.text.setAttribute("x", x + 3);
    const fits = box.label.length <= room;
    box.text.textContent = fits ? box.label : room < 3 ? "" : `${box.label.slice(0, room - 1)}…`;
  }

  function contains(outer, inner) {
    const middle = inner.start + inner.share / 2;
    return outer.depth <= inner.depth && middle > outer.start - SLACK && middle < outer.start + outer.share;
  }

  function zoom(target) {
    zoomed = target;
    const width = svg.clientWidth - 2 * MARGIN;
    const scale = width / zoomed.share;
    for (const box of boxes.values()) {
      const inside = contains(zoomed, box);
      const caller = !inside && contains(box, zoomed);
      box.group.classList.toggle("hidden", !inside && !caller);
      box.group.classList.toggle("caller", caller);
      if (inside) place(box, MARGIN + (box.start - zoomed.start) * scale, box.share * scale);
      else if (caller) place(box, MARGIN, width);
    }
    reset.hidden = zoomed === root;
    byId("right").setAttribute("transform", `translate(${width + MARGIN})`);
  }

  function find() {
    const matches = matcher(search.value);
    let share = 0;
    let outermost = null;
    for (const box of boxes.values()) {
      const hit = search.value !== "" && box !== root && matches(box.name);
      box.group.classList.toggle("match", hit);
      // Boxes come callers first, so a match inside another is not counted again.
      if (hit && !(outermost && contains(outermost, box))) {
        outermost = box;
        share += box.share;
      }
    }
    byId("frames").classList.toggle("searching", search.value !== "");
    matched.textContent = search.value ? `${(100 * share).toFixed(1)}% matched` : "";
  }

  function pinBars() {
    byId("header").setAttribute("transform", `translate(0 ${scrollY})`);
    footer.setAttribute("transform", `translate(0 ${Math.min(height, scrollY + innerHeight) - 28})`);
  }

  function describe(box) {
    details.textContent = box ? `${box.remark}  ·  ${box.name}` : "Click a frame to zoom; Esc resets.";
  }

  const boxOf = (event) => boxes.get(event.target.parentNode);
  svg.addEventListener("click", (event) => boxOf(event) && zoom(boxOf(event)));
  svg.addEventListener("mouseover", (event) => describe(boxOf(event)));
  reset.addEventListener("click", () => zoom(root));
  search.addEventListener("input", find);
  addEventListener("scroll", pinBars);
  addEventListener("resize", () => {
    zoom(zoomed);
    pinBars();
  });
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search.value = "";
      find();
      zoom(root);
    } else if (event.target !== search && (event.key === "/" || (event.key === "f" && event.ctrlKey))) {
      event.preventDefault();
      search.focus();
    }
  });

  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  svg.style.background = "var(--paper)";
  zoom(root);
  describe();
  scrollTo(0, height);
  pinBars();
})();
