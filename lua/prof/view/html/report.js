// The page of one profile: joins its parts to the view.
/* global Tree, Model, View, Graph, TimeView, Filters, Panes, amount, percent, byId, element, swatch, fact */
"use strict";

const data = JSON.parse(byId("data").textContent);
const tree = new Tree(data);
const models = data.measures.map((measure) => new Model(tree, measure, data.labels));
const toggle = (name, value) => () => data.lines.numbers.length && view.set({ [name]: view.get(name) ? "" : value });
const view = new View(
  render,
  [/^q$/, /^zoom$/, /^(from|to)$/, /^label\./, /^(function|line)$/],
  [
    ["s", toggle("pane", "source")],
    ["l", toggle("rows", "lines")],
  ],
);
const graph = new Graph(byId("stacks"), (frame, zoom) => {
  view.set({ zoom, function: tree.functions[tree.functionOf[frame]]?.key ?? view.get("function"), line: "" });
});
const [time, filters, panes] = [new TimeView(view), new Filters(view, data.labels), new Panes(view, tree, data)];

function showFacts(model, isNarrowed) {
  const { total, samples, lost, runtime, has_missing_frames: isShort, has_status: hasStatus } = model.summary;
  const incomplete = model.weightOf(({ status }) => status && status !== "complete");
  const unnamed = tree.functions.reduce((sum, row) => sum + (row.unnamed ? model.self[row.number] : 0), 0);
  const threads = new Set(
    data.labels.filter((_, set) => model.isKept[set] && model.byLabels[set]).map(({ tid }) => tid),
  );
  threads.delete(undefined);
  const isSummed = model.unit === "nanoseconds" && threads.size > 1;
  const lostShare = samples ? percent(lost, samples + lost) : lost ? amount(lost) : "?";
  byId("facts").replaceChildren(
    fact(
      model.name + (isSummed ? `, summed over ${amount(threads.size)} threads` : ""),
      amount(model.total, model.unit) + (isNarrowed ? ` of ${amount(total, model.unit)}` : ""),
      "The total",
    ),
    fact("samples", samples ? amount(model.samples) : "?", "How many samples are behind the weights"),
    fact(
      isNarrowed ? "lost in all" : "lost",
      lostShare,
      `${amount(lost)} samples were taken but are missing`,
      lost > 0,
    ),
    fact(
      "incomplete",
      hasStatus ? percent(incomplete, model.total) : "?",
      "Stacks that do not reach their root",
      incomplete > model.total / 100,
    ),
    fact(
      "unnamed",
      percent(unnamed, model.total),
      "Stacks that end in code with no symbol",
      unnamed > model.total / 10,
    ),
    runtime ? fact(isNarrowed ? "runtime in all" : "runtime", runtime.replace(/ \(.*/, ""), runtime, isShort) : "",
  );
  byId("advice").replaceChildren(...model.advice.map((line) => element("p", {}, line)));
}

function render() {
  const model = models.find(({ name }) => name === view.get("measure")) ?? models[0];
  const [range, choice] = [model.timeline && TimeView.rangeOf(view), JSON.stringify(filters.chosen)];
  byId("measure").value = model.name;
  if (view.affects("model", model, choice, String(range))) {
    model.narrow(filters.test(), range);
    showFacts(model, range || filters.chosen.length);
  }
  filters.show(model);
  if (view.affects("axis", model.own, view.isDark)) time.show(model, choice);
  graph.hits = view.showControls(tree, [model]);
  if (view.affects("graph", model.own, view.get("inverted"), view.get("zoom"))) {
    graph.zoom(graph.find(model, Boolean(view.get("inverted")), view.get("zoom")));
  } else graph.draw();
  if (view.affects("room", model)) {
    const card = byId("stacks");
    card.style.height = `min(${graph.wantedHeight()}px, max(420px, 100vh - ${card.offsetTop + 220}px))`;
  }
  panes.show(model, graph.hits);
}

const lasting = data.duration && `for ${amount(data.duration, "nanoseconds")}`;
byId("about").textContent = [data.started, lasting].filter(Boolean).join(", ");
const present = new Set(tree.frames.map((frame) => frame.kind));
for (const kind of data.kinds.filter(({ key }) => present.has(key) && key !== "process" && !data.is_heap)) {
  byId("legend").append(element("span", {}, swatch(kind.colour), kind.label));
}
if (tree.recurs.includes(1)) byId("legend").append(element("span", {}, "↻ recursive"));
byId("measure").append(...models.map(({ name }) => new Option(name, name)));
byId("measure").hidden = models.length < 2;
byId("measure").addEventListener("change", ({ target }) => view.set({ measure: target.value }));
render();
