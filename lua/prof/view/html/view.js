// What is shown. It is kept in the page's address and nowhere else, so a link opens it and Back undoes a step.
/* exported View */
/* global byId, matcher, percent */
"use strict";

class View {
  // `render` brings the page in line with it. `undone` lists the names that Esc clears, one group at a time.
  constructor(render, undone, shortcuts) {
    Object.assign(this, { render, undone, rendered: new Map() });
    this.read();
    addEventListener("popstate", () => render(this.read()));
    const dark = matchMedia("(prefers-color-scheme: dark)");
    this.setTheme(dark.matches);
    dark.addEventListener("change", () => render(this.setTheme(dark.matches)));
    const switchTheme = () => render(this.setTheme(!this.isDark));
    const invert = () => this.set({ inverted: this.get("inverted") ? "" : 1, zoom: "" });
    byId("theme").addEventListener("click", switchTheme);
    byId("upright").addEventListener("click", () => this.get("inverted") && invert());
    byId("inverted").addEventListener("click", () => this.get("inverted") || invert());
    byId("reset").addEventListener("click", () => this.set({ zoom: "" }));
    // A word is one step, not one for each letter.
    byId("search").addEventListener("input", ({ target }) =>
      this.set({ q: target.value, function: "", line: "" }, this.get("q") && target.value),
    );
    this.listen(
      new Map([
        ["/", () => byId("search").focus()],
        ["i", invert],
        ["t", switchTheme],
        ["Escape", () => this.undo()],
        ...shortcuts,
      ]),
    );
  }

  read() {
    this.values = new URLSearchParams(location.hash.slice(1));
  }

  get(name) {
    return this.values.get(name) ?? "";
  }

  // An empty value removes its name.
  set(changes, continuesStep) {
    const before = String(this.values);
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") this.values.delete(name);
      else this.values.set(name, value);
    }
    this.render();
    if (String(this.values) !== before)
      history[continuesStep ? "replaceState" : "pushState"](null, "", `#${this.values}`);
  }

  // Whether anything that a part of the page depends on has changed since this was last asked for it.
  affects(part, ...inputs) {
    const last = this.rendered.get(part);
    this.rendered.set(part, inputs);
    return !last || inputs.some((input, i) => input !== last[i]);
  }

  setTheme(isDark) {
    this.isDark = isDark;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
  }

  undo() {
    const present = [...this.values.keys()];
    const names = this.undone.map((pattern) => present.filter((name) => pattern.test(name))).find((it) => it.length);
    this.set(Object.fromEntries((names ?? []).map((name) => [name, ""])));
    if (document.activeElement.matches("input, select, body"))
      document.querySelector(".graph").focus({ preventScroll: true });
  }

  listen(shortcuts) {
    addEventListener("keydown", (event) => {
      const typing = event.key !== "Escape" && event.target.matches("input, select");
      if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
      if (shortcuts.has(event.key)) {
        event.preventDefault();
        shortcuts.get(event.key)();
      } else if (event.target === document.body && event.key.startsWith("Arrow")) {
        event.preventDefault();
        const graph = document.querySelector(".graph");
        graph.focus();
        graph.dispatchEvent(new KeyboardEvent("keydown", { key: event.key }));
      }
    });
  }

  // Shows the controls that all pages have. Returns the frames that the search matches, or null if there is none.
  showControls(tree, models) {
    const query = this.get("q");
    byId("upright").setAttribute("aria-pressed", !this.get("inverted"));
    byId("inverted").setAttribute("aria-pressed", Boolean(this.get("inverted")));
    byId("reset").hidden = !this.get("zoom");
    if (byId("search").value !== query) byId("search").value = query;
    if (this.affects("search", query, ...models.map((model) => model.own))) {
      const matches = query && matcher(query);
      this.hits = matches ? Uint8Array.from(tree.frames, (frame) => matches(frame.name)) : null;
      const weights = models.map((model) => this.hits && model.weightThrough(this.hits));
      const shares = weights.map((weight, i) => percent(weight, models[i].total)).join(", then ");
      const failure = matches ? "No match" : "Not a regular expression";
      byId("matched").textContent = query && (weights.some(Boolean) ? `${shares} matched` : failure);
      byId("matched").className = weights.some(Boolean) ? "" : "alarm";
    }
    return this.hits;
  }
}
