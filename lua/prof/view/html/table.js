// Tables whose rows can be chosen, by mouse or by keys.
/* exported Table, weightCell, nameCell */
/* global amount, percent, element, swatch */
"use strict";

const PAGE = 40; // laying rows out is most of what a step costs
const LONGEST_NAME = 40;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

function weightCell(weight, { unit, total }) {
  const title = amount(weight, unit);
  const shown = element(
    "span",
    { className: "amount" },
    title.length > 9 ? compact.format(weight).replace("B", "G") : title,
  );
  const cell = element("td", { className: "number", title }, shown);
  cell.append(element("span", { className: "share" }, percent(weight, total)));
  cell.style.setProperty("--share", `${(100 * weight) / total}%`);
  return cell;
}

// A function's place follows its name, which is what must stay in sight.
function nameCell({ name, short, colour, recurs }) {
  const shown = short && name.length > LONGEST_NAME ? short : name.replace(/ \(.*\/(?=[^/]*:\d+\)$)/, " (");
  const cell = element("td", { className: "name", title: name }, swatch(colour), shown);
  if (recurs) cell.append(element("span", { className: "recurs", title: "Recursive" }, " ↻"));
  return cell;
}

class Table {
  // A heading's button with `data-sort` asks for that order. `onChoose` is given a row.
  constructor(table, view, onChoose) {
    Object.assign(this, {
      table,
      view,
      onChoose,
      limit: PAGE,
      more: element("button", { className: "more", hidden: true }),
    });
    table.after(this.more);
    this.more.addEventListener("click", () => {
      this.limit *= 4;
      this.fill(this.rows, this.cellsOf);
      table.tBodies[0].rows[this.limit / 4].focus();
    });
    for (const button of table.querySelectorAll("[data-sort]")) {
      const key = button.dataset.sort;
      button.addEventListener("click", () => view.set({ sort: this.order === key ? `-${key}` : key }));
    }
  }

  // Numbers come greatest first and texts in order, unless a minus reverses that. Equal rows keep theirs.
  sort(rows, byDefault) {
    this.order = this.view.get("sort") || byDefault;
    const [, minus, key] = this.order.match(/^(-?)(.*)/);
    const descending = (typeof rows[0]?.[key] === "number") !== Boolean(minus);
    for (const { dataset, parentNode } of this.table.querySelectorAll("[data-sort]")) {
      if (dataset.sort === key) parentNode.setAttribute("aria-sort", descending ? "descending" : "ascending");
      else parentNode.removeAttribute("aria-sort");
    }
    const compare = (a, b) => (a === b ? 0 : a < b === descending ? 1 : -1);
    return rows.sort((a, b) => compare(a[key] ?? "", b[key] ?? ""));
  }

  // Only the first line of a table is a tab stop; the arrow keys reach the others.
  line(row, index) {
    const line = element("tr", { tabIndex: index ? -1 : 0 }, ...this.cellsOf(row));
    line.addEventListener("click", () => this.onChoose(row));
    line.addEventListener("keydown", (event) => {
      if (event.key === "Enter") {
        this.onChoose(row);
        if (!line.isConnected) this.table.querySelector("tbody tr")?.focus();
      } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
        event.preventDefault();
        (event.key === "ArrowUp" ? line.previousSibling : line.nextSibling)?.focus();
      }
    });
    return line;
  }

  fill(rows, cellsOf) {
    Object.assign(this, { rows, cellsOf });
    this.table.tBodies[0].replaceChildren(...rows.slice(0, this.limit).map((row, index) => this.line(row, index)));
    this.more.hidden = rows.length <= this.limit;
    this.more.textContent = `Show more of ${amount(rows.length)}`;
  }

  mark(isChosen) {
    [...this.table.tBodies[0].rows].forEach((line, index) =>
      line.classList.toggle("chosen", isChosen(this.rows[index])),
    );
  }
}
