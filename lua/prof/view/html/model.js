// The profile, narrowed to some threads and a span of time, and the sums that the views show of it.
/* exported Model */
"use strict";

class Model {
  constructor(data) {
    Object.assign(this, data);
    this.unpackPaths(data.paths);

    // Inlined and called copies of a function are apart in the graph, and one row in the tables.
    const numbers = new Map();
    this.functions = [];
    this.functionOf = Int32Array.from(this.frames, (frame) => {
      const key = (frame.kind === "kernel" || frame.kind === "process" ? frame.kind : "") + ":" + frame.name;
      if (!numbers.has(key)) numbers.set(key, this.functions.push({ ...frame, number: numbers.size }) - 1);
      const row = this.functions[numbers.get(key)];
      if (row.module !== frame.module) row.module = "(several)";
      return row.number;
    });
  }

  // An entry's frames are those of `paths` from its start to the next one's.
  unpackPaths(packed) {
    const starts = (this.starts = new Int32Array(this.weights.length + 1));
    for (let entry = 0, at = 0; at < packed.length; entry++, at += 2 + packed[at + 1] - packed[at]) {
      starts[entry + 1] = starts[entry] + packed[at + 1];
    }
    const paths = (this.paths = new Int32Array(starts.at(-1)));
    for (let entry = 0, at = 0; at < packed.length; entry++) {
      const shared = packed[at];
      at += 2;
      if (shared) paths.copyWithin(starts[entry], starts[entry - 1], starts[entry - 1] + shared);
      for (let to = starts[entry] + shared; to < starts[entry + 1]; to++) paths[to] = packed[at++];
    }
  }

  // A wait or a timed call has a length, over which its weight is spread.
  weightWithin(sample, from, to) {
    const { microseconds, lengths, weights } = this.timeline;
    const start = microseconds[sample];
    const length = lengths?.[sample];
    if (!length) return start >= from && start < to ? weights[sample] : 0;
    return (weights[sample] * Math.max(0, Math.min(start + length, to) - Math.max(start, from))) / length;
  }

  // `range` is null, or the microseconds from and up to which samples count.
  narrow(keepsThread, range) {
    const keeps = this.threads.map(keepsThread);
    this.keepsEntry = (entry) => keeps[this.owners[entry]];
    this.kept = range ? new Float64Array(this.weights.length) : this.weights;
    if (range) {
      this.timeline.entries.forEach((entry, sample) => (this.kept[entry] += this.weightWithin(sample, ...range)));
    }
    this.entries = [];
    this.total = 0;
    this.kept.forEach((weight, entry) => {
      if (weight > 0 && this.keepsEntry(entry)) {
        this.entries.push(entry);
        this.total += weight;
      }
    });
    this.sumFunctions();
  }

  sumFunctions() {
    const { paths, starts, functionOf } = this;
    const self = new Float64Array(this.functions.length);
    const total = new Float64Array(self.length);
    const lastEntry = new Int32Array(self.length).fill(-1);
    for (const entry of this.entries) {
      const weight = this.kept[entry];
      for (let at = starts[entry]; at < starts[entry + 1]; at++) {
        const number = functionOf[paths[at]];
        if (lastEntry[number] !== entry) total[number] += weight;
        lastEntry[number] = entry;
      }
      self[functionOf[paths[starts[entry + 1] - 1]]] += weight;
    }
    for (const row of this.functions) {
      row.self = self[row.number];
      row.total = total[row.number];
    }
  }

  root(inverted) {
    return { frame: -1, depth: 0, offset: 0, total: this.total, entries: this.entries, inverted };
  }

  // The tree grows only where it is looked at, so its size does not matter.
  children(node) {
    if (node.children) return node.children;
    const { depth, inverted } = node;
    const byFrame = new Map();
    for (const entry of node.entries) {
      const start = this.starts[entry];
      const end = this.starts[entry + 1];
      if (depth >= end - start) continue;
      const frame = this.paths[inverted ? end - 1 - depth : start + depth];
      let child = byFrame.get(frame);
      if (!child) {
        child = { frame, parent: node, depth: depth + 1, total: 0, entries: [], inverted };
        byFrame.set(frame, child);
      }
      child.total += this.kept[entry];
      child.entries.push(entry);
    }
    const byName = (a, b) => (this.frames[a.frame].name < this.frames[b.frame].name ? -1 : 1);
    node.children = [...byFrame.values()].sort(inverted ? (a, b) => b.total - a.total || byName(a, b) : byName);
    let offset = node.offset;
    for (const child of node.children) {
      child.offset = offset;
      offset += child.total;
    }
    return node.children;
  }

  // The weight of the stacks that hold any of the frames marked in `hits`.
  weightThrough(hits) {
    let weight = 0;
    for (const entry of this.entries) {
      let at = this.starts[entry];
      while (at < this.starts[entry + 1] && !hits[this.paths[at]]) at++;
      if (at < this.starts[entry + 1]) weight += this.kept[entry];
    }
    return weight;
  }

  // A function's callers (step -1) or callees (step 1), heaviest first. A stack counts once for each.
  neighbours(row, step) {
    const sums = new Map();
    for (const entry of this.entries) {
      const start = this.starts[entry];
      const end = this.starts[entry + 1];
      for (let at = start; at < end; at++) {
        if (this.functionOf[this.paths[at]] !== row.number || at + step < start || at + step >= end) continue;
        const other = this.functions[this.functionOf[this.paths[at + step]]];
        const sum = sums.get(other) ?? { row: other, weight: 0 };
        if (sum.lastEntry !== entry) sum.weight += this.kept[entry];
        sum.lastEntry = entry;
        sums.set(other, sum);
      }
    }
    return [...sums.values()].sort((a, b) => b.weight - a.weight);
  }
}
