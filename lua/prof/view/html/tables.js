// The table of functions, and the callers and callees of the chosen one.
/* exported Tables */
/* global amount, percent, byId, element, swatch */
"use strict";

const PAGE = 100;

class Tables {
  constructor(model) {
    Object.assign(this, { model, key: "self", descending: true, limit: PAGE, matches: null, chosen: null });
    for (const button of document.querySelectorAll("[data-sort]")) {
      button.addEventListener("click", () => this.sortBy(button.dataset.sort));
    }
    byId("more").addEventListener("click", () => {
      this.limit *= 4;
      this.rebuild();
    });
  }

  sortBy(key) {
    this.descending = key === this.key ? !this.descending : key === "self" || key === "total";
    this.key = key;
    this.rebuild();
  }

  weightCell(weight) {
    const { unit, total } = this.model;
    const cell = element("td", { className: "number" });
    cell.append(amount(weight, unit), element("span", { className: "share" }, percent(weight, total)));
    cell.style.setProperty("--share", `${(100 * weight) / total}%`);
    return cell;
  }

  // Only the first line of a table is a tab stop; the arrow keys reach the others.
  line(row, index, weights) {
    const line = element("tr", { tabIndex: index ? -1 : 0 }, ...weights.map((weight) => this.weightCell(weight)));
    line.dataset.number = row.number;
    line.append(element("td", { className: "name", title: row.name }, swatch(row.colour), row.name));
    line.addEventListener("click", () => this.choose(row));
    line.addEventListener("keydown", (event) => {
      const table = line.closest("table");
      if (event.key === "Enter") {
        this.choose(row);
        if (!line.isConnected) table.querySelector("tbody tr")?.focus();
      } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
        event.preventDefault();
        (event.key === "ArrowUp" ? line.previousSibling : line.nextSibling)?.focus();
      }
    });
    return line;
  }

  rebuild() {
    const { key, model } = this;
    const isFunction = (row) => row.kind !== "process" && row.kind !== "incomplete";
    const isWanted = (row) => row.total > 0 && (this.matches?.(row.name) ?? true);
    const rows = model.functions.filter(isFunction).filter(isWanted);
    const sign = this.descending ? -1 : 1;
    rows.sort((a, b) => {
      const [left, right] = [a[key] ?? "", b[key] ?? ""];
      return left === right ? b.total - a.total : left < right ? -sign : sign;
    });
    const lines = document.createDocumentFragment();
    rows.slice(0, this.limit).forEach((row, index) => {
      const line = lines.appendChild(this.line(row, index, [row.self, row.total]));
      line.append(element("td", { className: "module" }, row.module ?? ""));
    });
    byId("functions").tBodies[0].replaceChildren(lines);
    byId("more").hidden = rows.length <= this.limit;
    byId("more").textContent = `Show more of ${amount(rows.length)}`;
    for (const button of document.querySelectorAll("[data-sort]")) {
      button.parentNode.ariaSort = button.dataset.sort !== key ? null : this.descending ? "descending" : "ascending";
    }
    this.choose(this.chosen?.total ? this.chosen : rows[0]);
  }

  choose(row) {
    this.chosen = row;
    byId("chosen").textContent = byId("chosen").title = row?.name ?? "";
    for (const line of byId("functions").tBodies[0].rows) {
      line.classList.toggle("chosen", Number(line.dataset.number) === row?.number);
    }
    for (const [id, step] of [["callers", -1], ["callees", 1]]) {
      const sums = row ? this.model.neighbours(row, step).slice(0, PAGE) : [];
      byId(id).hidden = !sums.length;
      byId(id).tBodies[0].replaceChildren(...sums.map((sum, index) => this.line(sum.row, index, [sum.weight])));
    }
  }
}
