// Zoom and search for the SVG flame graph. Each box says where it is: start, share and depth.
/* global matcher, fitted */
"use strict";
(() => {
  // flame.lua has the same.
  const [MARGIN, ROW, FOOTER, CHARACTER, PLACES] = [12, 17, 30, 6.65, 1e7];
  const [THIN, SPARE_ROWS, LEAST_CUT, CUT] = [0.01, 3, 10, "#8a4fd8"];
  const NARROWEST = 0.25;
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const svg = document.documentElement;
  const byId = (id) => document.getElementById(id);

  function append(parent, namespace, tag, attributes, text) {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (text) element.textContent = text;
    return parent.appendChild(element);
  }

  const boxes = [...byId("frames").children].map((group) => {
    const [start, share, depth] = group.dataset.at.split(" ").map(Number);
    const [title, rect, text] = group.children;
    const [name, remark] = title.textContent.split("\n");
    return { group, rect, text, start, share, depth, name, remark, label: group.dataset.short ?? name };
  });
  const [root] = boxes;
  if (!root) return;
  const boxOf = new Map(boxes.map((box) => [box.group, box]));
  const texts = byId("texts")
    .textContent.split("\n")
    .map((line) => line.split("\t"));
  const listed = byId("listed").textContent.split(" ").map(Number);
  for (let at = 0, start = 0, depth = 0; at + 3 < listed.length; at += 4) {
    const [[colour, name, short], [share, remark]] = [texts[listed[at + 2]], texts[listed[at + 3]]];
    start += listed[at];
    depth += listed[at + 1];
    boxes.push({ start: start / PLACES, share: Number(share), depth, name, remark, label: short || name, colour });
  }
  const middle = (box) => box.start + box.share / 2;
  const contains = (outer, inner) =>
    outer.depth <= inner.depth && Math.abs(middle(inner) - middle(outer)) < outer.share / 2;
  let zoomed = root;
  let matches = null;

  // The picture's heading gives way to one that wraps.
  const holder = append(svg, SVG, "foreignObject", { width: "100%" });
  const header = append(holder, HTML, "div", { class: "header" });
  append(header, HTML, "b", {}, byId("title").textContent);
  const controls = append(header, HTML, "span", { class: "controls" });
  const matched = append(controls, HTML, "span", { id: "matched" });
  const reset = append(controls, HTML, "button", { id: "reset" }, "Reset zoom");
  const search = append(controls, HTML, "input", {
    id: "search",
    placeholder: "Search, or /expression/",
    type: "search",
  });
  append(header, HTML, "span", { class: "subtitle" }, byId("subtitle").textContent);
  const legend = append(header, HTML, "span", { id: "keys" });
  for (const swatch of byId("legend").querySelectorAll("rect")) {
    append(legend, HTML, "span", { style: `--key: ${swatch.getAttribute("fill")}` }, swatch.nextSibling.textContent);
  }
  byId("header").remove();
  byId("painted").replaceChildren();
  const cuts = append(byId("painted"), SVG, "path", { stroke: CUT, "stroke-width": 3 });
  const footer = append(svg, SVG, "g", { id: "footer" });
  append(footer, SVG, "rect", { class: "paper", width: "100%", height: 28 });
  const details = append(footer, SVG, "text", { id: "details", x: MARGIN, y: 18 });

  function place(box, x, y, width) {
    if (!box.group) {
      box.group = append(byId("frames"), SVG, "g", {});
      append(box.group, SVG, "title", {}, `${box.name}\n${box.remark}`);
      box.rect = append(box.group, SVG, "rect", { height: 16, rx: 2, fill: box.colour });
      boxOf.set(box.group, box);
    }
    box.group.setAttribute("class", `${box.depth < zoomed.depth ? "caller" : ""} ${box.isHit ? "match" : ""}`);
    box.rect.setAttribute("x", x);
    box.rect.setAttribute("y", y);
    box.rect.setAttribute("width", width > 2 ? width - 0.6 : width);
    const label = fitted(box.label, Math.floor((width - 6) / CHARACTER));
    if (!label && !box.text) return;
    box.text ??= append(box.group, SVG, "text", {});
    box.text.setAttribute("x", x + 3);
    box.text.setAttribute("y", y + 12);
    box.text.textContent = label;
  }

  function countRows(inside) {
    const covered = Array(zoomed.depth).fill(1);
    for (const { depth, share } of inside) covered[depth] = (covered[depth] ?? 0) + share / zoomed.share;
    const thin = covered.findIndex((share) => share < THIN) + 1;
    return thin && covered.length - thin >= LEAST_CUT ? thin + SPARE_ROWS : covered.length;
  }

  function zoom(target) {
    zoomed = target;
    reset.hidden = zoomed === root;
    const width = svg.clientWidth - 2 * MARGIN;
    const scale = width / zoomed.share;
    const inside = new Set(boxes.filter((box) => contains(zoomed, box) && box.share * scale >= NARROWEST));
    const rows = countRows(inside);
    const top = header.offsetHeight + 12;
    let marks = "";
    for (const box of boxes) {
      const [x, y] = [MARGIN + (box.start - zoomed.start) * scale, top + (rows - box.depth - 1) * ROW];
      if (inside.has(box) && box.depth < rows) place(box, x, y, box.share * scale);
      else if (box.depth < zoomed.depth && contains(box, zoomed)) place(box, MARGIN, y, width);
      else box.group?.setAttribute("class", "hidden");
      if (inside.has(box) && box.depth === rows) marks += `M${x} ${top - 4}h${Math.max(box.share * scale, 2)}`;
    }
    cuts.setAttribute("d", marks);
    holder.setAttribute("height", header.offsetHeight);
    svg.setAttribute("height", top + rows * ROW + FOOTER);
    pinBars();
  }

  function choose(box) {
    zoom(box);
    const below = Number(svg.getAttribute("height")) - FOOTER - (box.depth - 2) * ROW;
    scrollTo(0, below + FOOTER - innerHeight);
  }

  function find() {
    matches = search.value && matcher(search.value);
    for (const box of boxes) box.isHit = matches && box !== root && matches(box.name);
    // A match inside another is not counted again.
    let [share, end] = [0, 0];
    for (const box of boxes.filter((it) => it.isHit).sort((a, b) => a.start - b.start)) {
      share += Math.max(box.start + box.share - Math.max(box.start, end), 0);
      end = Math.max(end, box.start + box.share);
    }
    byId("frames").classList.toggle("searching", Boolean(matches));
    const failure = matches ? "No match" : "Not a regular expression";
    matched.textContent = search.value && (share ? `${(100 * share).toFixed(1)}% matched` : failure);
    zoom(zoomed);
  }

  function pinBars() {
    holder.setAttribute("y", scrollY);
    footer.setAttribute(
      "transform",
      `translate(0 ${Math.min(svg.getAttribute("height"), scrollY + innerHeight) - 28})`,
    );
  }

  function describe(box) {
    details.textContent = box ? `${box.remark}  ·  ${box.name}` : "Click a frame to zoom; Esc resets.";
  }

  svg.addEventListener("click", ({ target }) => boxOf.has(target.parentNode) && choose(boxOf.get(target.parentNode)));
  svg.addEventListener("mouseover", ({ target }) => describe(boxOf.get(target.parentNode)));
  reset.addEventListener("click", () => choose(root));
  search.addEventListener("input", find);
  addEventListener("scroll", pinBars);
  addEventListener("resize", () => zoom(zoomed));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search.value = "";
      search.blur();
      find();
      choose(root);
    } else if (event.target !== search && (event.key === "/" || (event.key === "f" && event.ctrlKey))) {
      event.preventDefault();
      search.focus();
    }
  });

  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  svg.style.background = "var(--paper)";
  choose(root);
  describe();
})();
