// The page of a comparison: both graphs, coloured by how each function changed, and a table of the changes.
/* global Tree, Model, View, Graph, Table, nameCell, amount, percent, byId, element, swatch, fact */
"use strict";

const data = JSON.parse(byId("data").textContent);
const { comparison } = data;
const tree = new Tree(data);
const models = data.measures.map((measure) => new Model(tree, measure, data.labels));
const isAbsolute = () => Boolean(comparison.absolute) && (view.get("compare") || comparison.leads) === "absolute";
const compare = (how) => comparison.absolute && view.set({ compare: how === comparison.leads ? "" : how });
const view = new View(
  render,
  [/^q$/, /^zoom$/, /^function$/],
  [["a", () => compare(isAbsolute() ? "shares" : "absolute")]],
);
const table = new Table(byId("changes"), view, ({ name }) =>
  view.set({ function: view.get("function") === name ? "" : name }),
);
let changes;

const signed = (value, text) => (value < 0 ? "−" : "+") + text;
const shown = (weight, side) =>
  isAbsolute() ? amount(weight, models[side].unit) : percent(weight, models[side].total);

function step({ before, after, points }) {
  if (isAbsolute())
    return after === before ? "0" : signed(after - before, amount(Math.abs(after - before), models[0].unit));
  return signed(points, `${Math.abs(points).toFixed(1)} points`);
}

function ratio({ before, after }) {
  const times = isAbsolute() ? after / before : after / models[1].total / (before / models[0].total);
  return before && after ? `×${times.toFixed(2)}` : "";
}

class ChangeGraph extends Graph {
  changeOf(box) {
    return changes.get(tree.functions[tree.functionOf[box.frame]]?.key);
  }

  colourOf(box) {
    return this.changeOf(box)?.colour ?? comparison.legend.at(-1).colour;
  }

  measure(box) {
    const total = this.changeOf(box)?.total;
    const whole =
      total && `; the function in all: ${shown(total.before, 0)}, then ${shown(total.after, 1)} (${step(total)})`;
    return super.measure(box) + (whole || "");
  }
}

const graphs = ["before", "after"].map((id) => new ChangeGraph(byId(id), (_, zoom) => view.set({ zoom })));

function cellsOf(row) {
  const cell = (text, className = "") => element("td", { className: `figure ${className}` }, text);
  const confidence =
    row.confidence === undefined
      ? "?"
      : row.confidence > 0.999
        ? ">99.9%"
        : row.confidence < 0.5
          ? ""
          : percent(row.confidence, 1);
  const figures = (change, className) => [
    cell(shown(change.before, 0), `wide ${className}`),
    cell(shown(change.after, 1), `wide ${className}`),
    cell(step(change), `${className} ${change.significant === false ? "" : "strong"}`),
    cell(ratio(change), `ratio ${className}`),
  ];
  const name = nameCell({ name: row.name, colour: row.colour });
  return [
    name,
    ...figures(row.self, ""),
    ...figures(row.total, "wide"),
    cell(row.verdict, "wide"),
    cell(confidence, "ratio"),
  ];
}

function showChanges(hits) {
  const matched = new Set(
    hits ? tree.frames.flatMap((_, frame) => (hits[frame] ? tree.functions[tree.functionOf[frame]].key : [])) : [],
  );
  const rows = [...changes.values()].filter(({ name }) => !hits || matched.has(name));
  table.fill(table.sort(rows, "rank"), cellsOf);
}

function showLegend() {
  const { conclusion } = comparison[isAbsolute() ? "absolute" : "shares"];
  const meaning = isAbsolute()
    ? "Weights are compared as they are."
    : "Shares of each total are compared: when one rises, the others fall.";
  byId("conclusion").textContent = `${conclusion} ${meaning}`;
  const label = (text) => (isAbsolute() || !/grew|shrank/.test(text) ? text : `share ${text}`);
  byId("legend").replaceChildren(
    ...comparison.legend.map((key) => element("span", {}, swatch(key.colour), label(key.label))),
  );
  byId("shares").setAttribute("aria-pressed", !isAbsolute());
  byId("absolute").setAttribute("aria-pressed", isAbsolute());
}

function render() {
  if (view.affects("changes", isAbsolute())) {
    const { rows } = comparison[isAbsolute() ? "absolute" : "shares"];
    const sortable = (row, index) => ({ ...row, rank: -index, bySelf: row.self.points, byTotal: row.total.points });
    changes = new Map(rows.map((row, index) => [row.name, sortable(row, index)]));
    showLegend();
  }
  const hits = view.showControls(tree, models);
  if (view.affects("table", changes, hits, view.get("sort"))) showChanges(hits);
  table.mark(({ name }) => name === view.get("function"));
  const chosen = tree.byKey(view.get("function"));
  for (const graph of graphs) graph.hits = chosen ? tree.functionOf.map((number) => number === chosen.number) : hits;
  if (!view.affects("graphs", changes, view.get("inverted"), view.get("zoom")))
    return graphs.forEach((graph) => graph.draw());
  const boxes = graphs.map((graph, side) => graph.find(models[side], Boolean(view.get("inverted")), view.get("zoom")));
  const weights = boxes.map((box, side) => box.total / (isAbsolute() ? 1 : models[side].total));
  graphs.forEach((graph, side) => {
    graph.stretch = weights[side] / Math.max(...weights); // both to one scale
    graph.zoom(boxes[side]);
  });
}

for (const model of models) model.narrow(() => true, null);
const [before, after] = models.map(({ total }) => total);
byId("facts").append(
  ...models.map(({ name, total, unit, samples }) =>
    fact(name, amount(total, unit), samples ? `${amount(samples)} samples` : ""),
  ),
  comparison.absolute
    ? fact("change", signed(after - before, percent(Math.abs(after - before), before)), "Of the total")
    : "",
);
byId("about").textContent = comparison.about;
for (const how of ["shares", "absolute"]) byId(how).addEventListener("click", () => compare(how));
byId("shares").parentNode.hidden = !comparison.absolute;
render();
const wanted = Math.max(...graphs.map((graph) => graph.wantedHeight()));
for (const { card } of graphs) card.style.height = `min(${wanted}px, max(280px, 50vh))`;
