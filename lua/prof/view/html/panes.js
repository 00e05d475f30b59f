// Under the graph: the table of functions or of lines; and the chosen function's callers and callees, or its source.
/* exported Panes */
/* global Table, weightCell, nameCell, byId, element, percent */
"use strict";

class Panes {
  constructor(view, tree, { lines, files, is_heap: isHeap }) {
    Object.assign(this, { view, tree, lines, files, isHeap });
    if (isHeap) document.querySelector("#callers th + th").textContent = "Held by";
    if (isHeap) document.querySelector("#callees th + th").textContent = "Holds";
    const choose = ({ of, line }) =>
      view.set({ function: of.key, ...(line === undefined ? {} : { pane: "source" }), line: line ?? "" });
    [this.list, this.callers, this.callees] = ["functions", "callers", "callees"].map(
      (id) => new Table(byId(id), view, choose),
    );
    for (const button of document.querySelectorAll("[data-set]")) {
      const [name, value] = button.dataset.set.split("=");
      button.addEventListener("click", () => view.set({ [name]: value }));
      button.parentNode.hidden = !lines.numbers.length;
    }
  }

  functionRows(model) {
    return this.tree.functions
      .filter((of) => model.inclusive[of.number] > 0 && of.kind !== "process" && of.kind !== "incomplete")
      .map((of) => ({
        of,
        name: of.name,
        module: of.module,
        self: model.self[of.number],
        total: model.inclusive[of.number],
      }));
  }

  lineRows(model) {
    const { tree, lines } = this;
    if (this.view.affects("lines", model.own)) {
      const self = model.sumOwn(tree.nearestLine, lines.numbers.length);
      const total = model.sumUnder((node) => tree.line[node], lines.numbers.length);
      this.allLines = lines.numbers.map((number, line) => {
        const [file, of] = [this.files[lines.files[line]], tree.functions[tree.functionOf[lines.frames[line]]]];
        const name = `${file.path.replace(/.*\//, "")}:${number}  ${file.text[number]?.trim() ?? ""}`;
        return {
          of,
          line,
          file,
          number,
          name,
          module: (of.short ?? of.name).replace(/ \(.*:\d+\)$/, ""),
          self: self[line],
          total: total[line],
        };
      });
    }
    return this.allLines.filter((row) => row.total > 0);
  }

  fillList(model, hits) {
    const byLine = this.view.get("rows") === "lines";
    const matched = new Set(hits ? this.tree.functionOf.filter((_, frame) => hits[frame]) : []);
    const rows = (byLine ? this.lineRows(model) : this.functionRows(model)).filter(
      (row) => !hits || matched.has(row.of.number),
    );
    this.list.fill(
      this.list.sort(
        rows.sort((a, b) => b.total - a.total),
        "self",
      ),
      (row) => [
        weightCell(row.self, model),
        weightCell(row.total, model),
        nameCell(byLine ? { name: row.name, colour: row.of.colour } : row.of),
        element("td", { className: "module", title: row.module ?? "" }, row.module ?? ""),
      ],
    );
    document.querySelector("[data-sort=name]").textContent = byLine ? "Line" : this.isHeap ? "Step" : "Function";
    document.querySelector("[data-sort=module]").textContent = byLine ? "Function" : "Module";
  }

  fillNeighbours(model, chosen) {
    for (const table of [this.callers, this.callees]) {
      const weights = chosen ? model.neighbours(chosen.number, table === this.callers) : [];
      const rows = this.tree.functions
        .filter((of) => weights[of.number])
        .map((of) => ({ of, weight: weights[of.number] }));
      table.fill(
        rows.sort((a, b) => b.weight - a.weight),
        (row) => [weightCell(row.weight, model), nameCell(row.of)],
      );
    }
  }

  // The lines of one file that a function was sampled in, and those around them that the page has the text of.
  sourceTable(model, file, rows, wanted) {
    const sampled = new Map(rows.map((row) => [row.number, row]));
    const numbers = new Set(sampled.keys());
    const first = Math.min(...numbers);
    for (const { number, of } of rows) {
      const start = number === first && of.start <= number ? Math.min(of.start, number - 2) : number - 2;
      for (let near = number - 1; near >= start && near in file.text; near--) numbers.add(near);
      for (let near = number + 1; near <= number + 2 && near in file.text; near++) numbers.add(near);
    }
    const hottest = Math.max(...rows.map((row) => row.total));
    const body = element("tbody", {});
    [...numbers]
      .sort((a, b) => a - b)
      .forEach((number, index, all) => {
        const row = sampled.get(number);
        const shares = [row?.self, row?.total].map((weight) =>
          element("td", {}, weight ? percent(weight, model.total) : ""),
        );
        const line = element(
          "tr",
          {},
          ...shares,
          element("td", {}, number),
          element("td", {}, file.text[number] ?? ""),
        );
        line.style.setProperty("--share", `${(100 * (row?.total ?? 0)) / hottest}%`);
        line.classList.toggle("apart", number > all[index - 1] + 1);
        line.classList.toggle("chosen", row === wanted);
        body.append(line);
      });
    const heading = element(
      "tr",
      {},
      ...["Self", "Total", "Line", file.path + (file.remark ? ` (${file.remark})` : "")].map((it) =>
        element("th", {}, it),
      ),
    );
    return element("table", {}, element("thead", {}, heading), body);
  }

  fillSource(model, chosen, line) {
    const rows = this.lineRows(model).filter((row) => row.of === chosen);
    const wanted =
      rows.find((row) => String(row.line) === line) ?? rows.toSorted((a, b) => b.self - a.self || b.total - a.total)[0];
    const tables = [...new Set(rows.map((row) => row.file))].map((file) =>
      this.sourceTable(
        model,
        file,
        rows.filter((row) => row.file === file),
        wanted,
      ),
    );
    const none = element(
      "p",
      {},
      chosen ? "The profile has no lines for this function. Native code needs debug information." : "",
    );
    const pane = byId("source");
    pane.replaceChildren(...(tables.length ? tables : [none]));
    pane.scrollTop +=
      (pane.querySelector(".chosen")?.getBoundingClientRect().top ?? 0) -
      pane.getBoundingClientRect().top -
      pane.clientHeight / 2;
  }

  // With no function chosen, as after a search, the first row is.
  show(model, hits) {
    const { view } = this;
    for (const button of document.querySelectorAll("[data-set]")) {
      const [name, value] = button.dataset.set.split("=");
      button.setAttribute("aria-pressed", view.get(name) === value);
    }
    if (view.affects("list", model.own, hits, view.get("rows"), view.get("sort"))) this.fillList(model, hits);
    const asked = this.tree.byKey(view.get("function"));
    const isThere = asked && model.inclusive[asked.number];
    const chosen = isThere ? asked : this.list.rows[0]?.of;
    this.list.mark((row) => row.of === chosen && (row.line === undefined || String(row.line) === view.get("line")));
    byId("chosen").textContent = byId("chosen").title = chosen?.name ?? "";
    const showsSource = view.get("pane") === "source";
    [byId("source").hidden, byId("neighbours").hidden] = [!showsSource, showsSource];
    if (!view.affects("pane", model.own, chosen, showsSource, view.get("line"))) return;
    if (showsSource) this.fillSource(model, chosen, view.get("line"));
    else this.fillNeighbours(model, chosen);
  }
}
