// The stacks of all measures as one tree. A node's callees are those that follow it, up to its end.
/* exported Tree */
"use strict";

class Tree {
  constructor({ frames, sites, steps, places }) {
    this.frames = frames;
    this.number(steps);
    this.frame = new Int32Array(this.size).fill(-1);
    this.line = new Int32Array(this.size).fill(-1);
    this.groupFunctions();
    this.function = new Int32Array(this.size).fill(-1);
    // Code with no lines counts for the line that called it.
    this.nearestLine = new Int32Array(this.size).fill(-1);
    for (let given = 1; given < this.size; given++) {
      const node = this.renumbered[given];
      const site = places[given - 1];
      this.frame[node] = sites.frames[site];
      this.function[node] = this.functionOf[sites.frames[site]];
      this.line[node] = sites.lines[site];
      this.nearestLine[node] = sites.lines[site] < 0 ? this.nearestLine[this.parent[node]] : sites.lines[site];
    }
    this.recurs = new Uint8Array(this.size);
    const until = new Int32Array(this.functions.length);
    for (let node = 1; node < this.size; node++) {
      const number = this.function[node];
      if (node >= until[number]) until[number] = this.end[node];
      else this.recurs[node] = this.functions[number].recurs = 1;
    }
  }

  // A step says how far before a node its caller was given.
  number(steps) {
    const size = (this.size = steps.length + 1);
    const sizes = new Int32Array(size).fill(1);
    for (let given = size - 1; given > 0; given--) sizes[given - steps[given - 1]] += sizes[given];
    const free = new Int32Array(size).fill(1);
    this.renumbered = new Int32Array(size);
    this.parent = new Int32Array(size);
    this.end = new Int32Array(size).fill(size);
    for (let given = 1; given < size; given++) {
      const caller = given - steps[given - 1];
      const node = (this.renumbered[given] = free[caller]);
      this.parent[node] = this.renumbered[caller];
      this.end[node] = free[caller] = node + sizes[given];
      free[given] = node + 1;
    }
  }

  // Inlined and called copies of a function are apart in the graph, and one row in the tables.
  groupFunctions() {
    const numbers = new Map();
    this.functions = [];
    this.functionOf = Int32Array.from(this.frames, (frame) => {
      const key =
        frame.kind === "process" ? `\0${frame.name}` : frame.kind === "kernel" ? `${frame.name}_[k]` : frame.name;
      if (!numbers.has(key)) numbers.set(key, this.functions.push({ ...frame, key, number: numbers.size }) - 1);
      const row = this.functions[numbers.get(key)];
      if (row.module !== frame.module) row.module = "(several)";
      return row.number;
    });
    this.byKey = (key) => this.functions[numbers.get(key)];
  }
}
