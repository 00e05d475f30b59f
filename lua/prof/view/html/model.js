// One measure, narrowed to some labels and a span of time, and the sums that the views show of it.
/* exported Model */
"use strict";

class Model {
  constructor(tree, measure, labelSets) {
    Object.assign(this, measure, { tree, labelSets });
    this.nodes = Int32Array.from(measure.nodes, (given) => tree.renumbered[given]);
    this.threadNames = this.nameThreads();
  }

  // A thread starts with its maker's name, so it goes by the one that has most of its weight.
  nameThreads() {
    const weights = new Float64Array(this.labelSets.length);
    this.labels.forEach((set, row) => (weights[set] += this.weights[row]));
    const [sums, best] = [new Map(), new Map()];
    this.labelSets.forEach(({ tid, comm }, set) => {
      const sum = (sums.get(`${tid} ${comm}`) ?? 0) + weights[set];
      sums.set(`${tid} ${comm}`, sum);
      if (sum > (best.get(tid)?.sum ?? 0)) best.set(tid, { sum, comm });
    });
    return new Map([...best].map(([tid, { comm }]) => [tid, comm]));
  }

  // A wait or a timed call has a length, over which its weight is spread.
  weightWithin(sample, from, to) {
    const { microseconds, lengths, weights } = this.timeline;
    const start = microseconds[sample];
    const length = lengths?.[sample];
    if (!length) return start >= from && start < to ? weights[sample] : 0;
    return (weights[sample] * Math.max(0, Math.min(start + length, to) - Math.max(start, from))) / length;
  }

  // Each row's weight and count within the microseconds from and up to which samples count.
  rowsWithin(range) {
    if (!range || !this.timeline) return [this.weights, this.counts];
    const [weights, counts] = [new Float64Array(this.nodes.length), new Int32Array(this.nodes.length)];
    this.timeline.rows.forEach((row, sample) => {
      const weight = this.weightWithin(sample, range[0], range[1]);
      weights[row] += weight;
      counts[row] += weight > 0;
    });
    return [weights, counts];
  }

  narrow(keeps, range) {
    const { tree } = this;
    const [weights, counts] = this.rowsWithin(range);
    this.isKept = this.labelSets.map(keeps);
    this.byLabels = new Float64Array(this.labelSets.length); // of the span, whether they are kept or not
    this.own = new Float64Array(tree.size);
    this.samples = 0;
    for (let row = 0; row < weights.length; row++) {
      this.byLabels[this.labels[row]] += weights[row];
      if (!this.isKept[this.labels[row]]) continue;
      this.own[this.nodes[row]] += weights[row];
      this.samples += counts[row];
    }
    const under = (this.under = this.own.slice());
    for (let node = tree.size - 1; node > 0; node--) under[tree.parent[node]] += under[node];
    this.total = under[0];
    this.self = this.sumOwn(tree.owner, tree.functions.length);
    this.inclusive = this.sumUnder((node) => tree.function[node], tree.functions.length);
  }

  // The weight of the kept label sets that pass a test.
  weightOf(test) {
    return this.labelSets.reduce((sum, set, i) => sum + (this.isKept[i] && test(set) ? this.byLabels[i] : 0), 0);
  }

  // The weight of the stacks that end in each key's nodes.
  sumOwn(keys, count) {
    const sums = new Float64Array(count);
    for (let node = 1; node < keys.length; node++) if (keys[node] >= 0) sums[keys[node]] += this.own[node];
    return sums;
  }

  // The weight of the stacks that pass through each key's nodes. A stack counts once for a key, and -1 is none.
  sumUnder(keyOf, count) {
    const { end } = this.tree;
    const [sums, until] = [new Float64Array(count), new Int32Array(count)];
    for (let node = 1; node < end.length; node = this.under[node] ? node + 1 : end[node]) {
      const key = keyOf(node);
      if (key < 0 || node < until[key]) continue;
      sums[key] += this.under[node];
      until[key] = end[node];
    }
    return sums;
  }

  // The weight of the stacks that hold any of the frames marked in `hits`.
  weightThrough(hits) {
    return this.sumUnder((node) => hits[this.tree.frame[node]] - 1, 1)[0];
  }

  // The weights of a function's callers or callees, by their numbers.
  neighbours(number, areCallers) {
    const { function: of, parent, end, functions } = this.tree;
    const nodes = [];
    for (let node = of.indexOf(number); node > 0; node = of.indexOf(number, node + 1)) {
      if (areCallers) nodes.push(node);
      else for (let callee = node + 1; callee < end[node]; callee = end[callee]) nodes.push(callee);
    }
    const [sums, until] = [new Float64Array(functions.length), new Int32Array(functions.length)];
    for (const node of Int32Array.from(nodes).sort()) {
      const other = of[areCallers ? parent[node] : node];
      if (other < 0 || node < until[other]) continue;
      sums[other] += this.under[node];
      until[other] = end[node];
    }
    return sums;
  }

  // A box of the graph stands for some nodes. Those of an inverted one come with the weights that have led there.
  root(inverted) {
    const root = {
      frame: -1,
      depth: 0,
      offset: 0,
      total: this.total,
      nodes: inverted ? [] : [0],
      weights: [],
      inverted,
    };
    for (let node = 1; inverted && node < this.own.length; node++) {
      if (this.own[node] && root.nodes.push(node)) root.weights.push(this.own[node]);
    }
    return root;
  }

  // The graph grows only where it is looked at, so its size does not matter.
  children(box) {
    if (box.children) return box.children;
    const { frame, parent, end, recurs, frames, functionOf } = this.tree;
    const { inverted } = box;
    const byFrame = new Map();
    const add = (node, weight) => {
      let child = byFrame.get(frame[node]);
      if (!child) {
        child = { frame: frame[node], parent: box, depth: box.depth + 1, total: 0, nodes: [], weights: [], inverted };
        child.recurs = inverted ? functionOf[box.frame] === functionOf[child.frame] : recurs[node];
        byFrame.set(child.frame, child);
      }
      child.total += weight;
      child.nodes.push(node);
      if (inverted) child.weights.push(weight);
    };
    box.nodes.forEach((node, i) => {
      const next = box.parent ? parent[node] : node;
      if (inverted && next) add(next, box.weights[i]);
      for (let callee = node + 1; !inverted && callee < end[node]; callee = end[callee]) {
        if (this.under[callee]) add(callee, this.under[callee]);
      }
    });
    const byName = (a, b) => (frames[a.frame].name < frames[b.frame].name ? -1 : 1);
    box.children = [...byFrame.values()].sort(inverted ? (a, b) => b.total - a.total || byName(a, b) : byName);
    let offset = box.offset;
    for (const child of box.children) {
      child.offset = offset;
      offset += child.total;
    }
    return box.children;
  }
}
