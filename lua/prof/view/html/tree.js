// The stacks of all measures as one tree. A node's callees are those that follow it, up to its end.
/* exported Tree */
"use strict";

class Tree {
  constructor({ frames, sites, steps, places, lines, is_heap: isHeap }) {
    this.frames = frames;
    this.number(steps);
    this.frame = new Int32Array(this.size).fill(-1);
    this.line = new Int32Array(this.size).fill(-1);
    this.groupFunctions();
    this.function = new Int32Array(this.size).fill(-1);
    // Code with no lines counts for the line of a script that called it.
    this.nearestLine = new Int32Array(this.size).fill(-1);
    // The function that a stack's weight is the self of: an allocator's is its caller's.
    this.owner = new Int32Array(this.size).fill(-1);
    const isInAllocator = new Uint8Array(this.size);
    for (let given = 1; given < this.size; given++) {
      const node = this.renumbered[given];
      const site = places[given - 1];
      this.frame[node] = sites.frames[site];
      this.function[node] = this.functionOf[sites.frames[site]];
      this.line[node] = sites.lines[site];
      const [caller, { allocator, kind }] = [this.parent[node], frames[this.frame[node]]];
      isInAllocator[node] = allocator || (kind === "inlined" && isInAllocator[caller]);
      this.owner[node] = isInAllocator[node] ? this.owner[caller] : this.function[node];
      const above = this.nearestLine[caller];
      const inherited = isInAllocator[node] || (above >= 0 && frames[lines.frames[above]].script) ? above : -1;
      this.nearestLine[node] = this.line[node] < 0 || isInAllocator[node] ? inherited : this.line[node];
    }
    this.recurs = new Uint8Array(this.size);
    if (!isHeap) this.markRecursion(lines.files);
  }

  // Every lambda is an `operator()`, so a caller of the same name must be in the same file too.
  markRecursion(fileOf) {
    const latest = new Int32Array(this.functions.length);
    for (let node = 1; node < this.size; node++) {
      const number = this.function[node];
      const isUnder = latest[number] && node < this.end[latest[number]];
      if (!isUnder) latest[number] = node;
      else if (fileOf[this.line[node]] === fileOf[this.line[latest[number]]]) {
        this.recurs[node] = this.functions[number].recurs = 1;
      }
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
