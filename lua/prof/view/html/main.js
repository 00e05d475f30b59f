// Joins the views to the controls.
/* global Model, Graph, HeatMap, Tables, matcher, amount, percent, byId, element, swatch */
"use strict";

const profile = new Model(JSON.parse(byId("data").textContent));
const tables = new Tables(profile);
const graph = new Graph(profile, (frame) => tables.choose(profile.functions[profile.functionOf[frame]]));
const heat = profile.timeline && new HeatMap(profile, narrow);
let inverted = false;

const processOf = (thread) => String(thread.pid ?? thread.comm ?? "");
const threadOf = (thread) => String(thread.tid ?? thread.comm ?? "");
const inProcess = (thread) => !byId("process").value || processOf(thread) === byId("process").value;
const inThread = (thread) => !byId("thread").value || threadOf(thread) === byId("thread").value;

function showFacts() {
  const { total, samples, lost, incomplete, unnamed } = profile.summary;
  const fact = (label, value, title, alarm) =>
    element("div", { title, className: alarm ? "alarm" : "" }, element("dt", {}, label), element("dd", {}, value));
  const lostShare = samples ? percent(lost, samples + lost) : lost ? amount(lost) : "?";
  const cutShare = profile.summary.has_status ? percent(incomplete, total) : "?";
  const measure = profile.event ?? (profile.unit === "count" ? "total" : profile.unit);
  byId("facts").append(
    fact(measure, amount(total, profile.unit), "The total"),
    fact("samples", samples ? amount(samples) : "?", "How many samples are behind the weights"),
    fact("lost", lostShare, `${amount(lost)} samples were taken but are missing here`, lost > 0),
    fact("incomplete", cutShare, "Stacks that do not reach their root", incomplete > total / 100),
    fact("unnamed", percent(unnamed, total), "Stacks that end in code with no symbol", unnamed > total / 10),
  );
  const { runtime, has_missing_frames: isShort } = profile.summary;
  if (runtime) byId("facts").append(fact("runtime", runtime, "Samples with all of their VM's frames", isShort));
  const length = profile.duration && `for ${amount(profile.duration, "nanoseconds")}`;
  byId("about").textContent = [profile.started, length].filter(Boolean).join(", ");
  const present = new Set(profile.frames.map((frame) => frame.kind));
  for (const kind of profile.kinds.filter(({ key }) => present.has(key) && key !== "process")) {
    byId("legend").append(element("span", {}, swatch(kind.colour), kind.label));
  }
}

// Lists processes or threads, the heaviest first.
function offer(id, everything, keyOf, keeps) {
  const choices = new Map();
  profile.owners.forEach((owner, entry) => {
    const thread = profile.threads[owner];
    const key = keyOf(thread);
    if (!key || !keeps(thread)) return;
    if (!choices.has(key)) choices.set(key, { key, weight: 0, comm: thread.comm });
    if (thread.pid === thread.tid) choices.get(key).comm = thread.comm;
    choices.get(key).weight += profile.weights[entry];
  });
  byId(id).replaceChildren(new Option(everything, ""));
  for (const { key, weight, comm } of [...choices.values()].sort((a, b) => b.weight - a.weight)) {
    const name = comm && comm !== key ? `${comm} (${key})` : key;
    byId(id).add(new Option(`${name} · ${percent(weight, profile.summary.total)}`, key));
  }
  byId(id).hidden = !choices.size;
}

function search() {
  const query = byId("search").value;
  tables.matches = query ? matcher(query) : null;
  graph.hits = query ? Uint8Array.from(profile.frames, (frame) => tables.matches(frame.name)) : null;
  byId("matched").textContent = query && `${percent(profile.weightThrough(graph.hits), profile.total)} matched`;
  graph.draw();
  tables.rebuild();
}

function narrow() {
  profile.narrow((thread) => inProcess(thread) && inThread(thread), heat?.range);
  heat?.rebuild();
  graph.rebuild(inverted);
  search();
}

function invert(wanted) {
  inverted = wanted;
  byId("upright").ariaPressed = !inverted;
  byId("inverted").ariaPressed = inverted;
  graph.rebuild(inverted);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  graph.draw();
  heat?.draw();
}

function switchTheme() {
  setTheme(document.documentElement.dataset.theme !== "dark");
}

// Undoes one thing at a time: the search, the zoom, then the span of time.
function back() {
  if (byId("search").value) {
    byId("search").value = "";
    search();
  } else if (graph.zoomed.parent) graph.zoom(graph.root);
  else heat?.select(null);
  if (document.activeElement === byId("search")) byId("graph").focus();
}

function chooseProcess() {
  offer("thread", "All threads", threadOf, inProcess);
  narrow();
}

const shortcuts = new Map([
  ["/", () => byId("search").focus()],
  ["i", () => invert(!inverted)],
  ["t", switchTheme],
  ["Escape", back],
]);
addEventListener("keydown", (event) => {
  const typing = event.key !== "Escape" && event.target.matches("input, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (shortcuts.has(event.key)) {
    event.preventDefault();
    shortcuts.get(event.key)();
  } else if (event.target === document.body && event.key.startsWith("Arrow")) {
    byId("graph").focus();
    graph.press(event);
  }
});
byId("upright").addEventListener("click", () => invert(false));
byId("inverted").addEventListener("click", () => invert(true));
byId("reset").addEventListener("click", () => graph.zoom(graph.root));
byId("theme").addEventListener("click", switchTheme);
byId("search").addEventListener("input", search);
byId("thread").addEventListener("change", narrow);
byId("process").addEventListener("change", chooseProcess);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));

showFacts();
offer("process", "All processes", processOf, () => true);
chooseProcess();
graph.claimRoom();
setTheme(prefersDark.matches);
