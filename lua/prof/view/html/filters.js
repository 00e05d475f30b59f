// The menus that narrow a profile by its labels. A choice is `label.NAME`: "=" and a value, or "none".
/* exported Filters */
/* global byId, element, percent */
"use strict";

const MOST_VALUES = 1000;
const ALL = new Map([
  ["pid", "All processes"],
  ["tid", "All threads"],
  ["comm", "All programs"],
]);
const STATE_NAMES = new Map([
  ["none", "running"],
  ["=R", "waiting for a CPU"],
  ["=S", "asleep"],
  ["=D", "in uninterruptible sleep"],
]);

const choiceOf = (labels, name) => (Object.hasOwn(labels, name) ? `=${labels[name]}` : "none");

class Filters {
  constructor(view, labelSets) {
    this.view = view;
    this.names = [...new Set(labelSets.flatMap(Object.keys))].sort();
    this.offered = new Set(this.names.includes("pid") ? ["pid", "tid"] : ["comm"]);
    this.menus = new Map();
    byId("labels").addEventListener("change", ({ target }) => {
      const name = this.names[target.value];
      this.offered.add(name);
      view.render();
      this.menus.get(name).focus();
    });
  }

  get chosen() {
    return this.names.map((name) => [name, this.view.get(`label.${name}`)]).filter(([, choice]) => choice);
  }

  // A test of a label set, by all choices but one.
  test(except) {
    const chosen = this.chosen.filter(([name]) => name !== except);
    return (labels) => chosen.every(([name, choice]) => choiceOf(labels, name) === choice);
  }

  describe(model, name, choice, labels) {
    if (name === "state" && model.is_wall && STATE_NAMES.has(choice)) return STATE_NAMES.get(choice);
    if (choice === "none") return `no ${name}`;
    const value = choice.slice(1, 200);
    const comm = model.threadNames.get(value) ?? labels?.comm;
    if (name === "pid" || name === "tid") return comm ? `${comm} (${value})` : value;
    return name === "comm" ? value : `${name}: ${value}`;
  }

  // The heaviest first, as shares of what the other choices leave.
  optionsOf(model, name) {
    const [keeps, chosen] = [this.test(name), this.view.get(`label.${name}`)];
    const choices = new Map(chosen ? [[chosen, { weight: 0 }]] : []);
    let total = 0;
    model.labelSets.forEach((labels, set) => {
      if (!model.byLabels[set] || !keeps(labels)) return;
      const choice = choiceOf(labels, name);
      const { weight, example } = choices.get(choice) ?? { weight: 0 };
      choices.set(choice, { weight: weight + model.byLabels[set], example: example ?? labels });
      total += model.byLabels[set];
    });
    const ranked = [...choices].sort((a, b) => b[1].weight - a[1].weight);
    return ranked
      .filter(([choice], rank) => rank < MOST_VALUES || choice === chosen)
      .map(
        ([choice, { weight, example }]) =>
          new Option(`${this.describe(model, name, choice, example)} · ${percent(weight, total)}`, choice),
      );
  }

  menuOf(name) {
    if (!this.menus.has(name)) {
      const menu = element("select", { autocomplete: "off" });
      menu.setAttribute("aria-label", name);
      // A thread is of one process.
      menu.addEventListener("change", () =>
        this.view.set({ [`label.${name}`]: menu.value, ...(name === "pid" && { "label.tid": "" }) }),
      );
      byId("labels").before(menu);
      this.menus.set(name, menu);
    }
    return this.menus.get(name);
  }

  show(model) {
    if (model.is_wall) this.offered.add("state");
    for (const [name] of this.chosen) this.offered.add(name);
    if (!this.view.affects("filters", model.own, this.offered.size)) return;
    for (const name of [...this.offered].filter((it) => this.names.includes(it))) {
      this.menuOf(name).replaceChildren(new Option(ALL.get(name) ?? `Any ${name}`, ""), ...this.optionsOf(model, name));
      this.menuOf(name).value = this.view.get(`label.${name}`);
    }
    const others = this.names.flatMap((name, index) => (this.offered.has(name) ? [] : new Option(name, index)));
    byId("labels").replaceChildren(new Option("By label…", ""), ...others);
    byId("labels").hidden = !others.length;
  }
}
