// The positions of the unfolded nodes, at a zoom of 1.

/** Return the width of a card: that of the longest name, within limits. */
function cardWidth() {
  const context = element("canvas").getContext("2d");
  context.font = `bold 13px ${getComputedStyle(document.body).fontFamily}`;
  const names = [...columns.map((column) => column.name), ...outcomes.flatMap((outcome) => outcome.labels ?? [])];
  const widths = [...names, nodes.measure[0]].map((name) => context.measureText(name).width);
  const widest = widths.reduce((a, b) => Math.max(a, b));
  return Math.min(Math.max(Math.ceil(widest) + 20, 136), 240);
}

const CARD = { width: cardWidth(), height: 74 };
const SPACING = Math.max(CARD.width + 14, 166); // from one card's centre to its neighbour's; a label needs the 166
const LABEL_LINE = 14;
const DROP = 20; // from a card to the line that joins its children

/** The top of each depth's cards, which leaves room for the tallest label there. */
const tops = (() => {
  const lines = Array(depth.at(-1) + 1).fill(0);
  for (let node = 1; node < nNodes; node++) {
    const count = nodes.branch[node].split("\n").length + Boolean(nodes.missing[node]);
    lines[depth[node]] = Math.max(lines[depth[node]], count);
  }
  let top = 0;
  return lines.map((count, level) => (top += level && CARD.height + DROP + 14 + LABEL_LINE * count));
})();

/**
 * Neighbouring subtrees are pushed together until they touch, and a parent is centred over its children.
 * An outline holds a subtree's outermost centres at each depth, deepest first, less its `shift`.
 */
function layOut(isOpen) {
  const shown = [0];
  for (const node of shown) if (isOpen[node]) for (const child of childrenOf(node)) shown.push(child);
  const x = new Float64Array(nNodes); // at first, relative to the parent
  const outlines = new Map();
  for (const node of shown.toReversed()) {
    const children = isOpen[node] ? childrenOf(node) : [];
    let outline = { left: [], right: [], shift: 0 };
    for (const child of children) {
      x[child] = distanceBetween(outline, outlines.get(child));
      outline = joined(outline, outlines.get(child), x[child]);
    }
    const middle = children.length ? x[children.at(-1)] / 2 : 0;
    for (const child of children) x[child] -= middle;
    outline.shift -= middle;
    outline.left.push(-outline.shift);
    outline.right.push(-outline.shift);
    outlines.set(node, outline);
  }
  for (const node of shown.slice(1)) x[node] += x[parent[node]];
  return { shown, x };
}

function distanceBetween(first, second) {
  let distance = 0;
  for (let level = 1; level <= Math.min(first.right.length, second.left.length); level++) {
    const overlap = first.right.at(-level) + first.shift - second.left.at(-level) - second.shift;
    distance = Math.max(distance, overlap + SPACING);
  }
  return distance;
}

/** Merge the shallower outline into the deeper one, so that a long chain of splits takes linear time. */
function joined(first, second, distance) {
  second.shift += distance;
  const [deep, shallow, side] =
    first.left.length > second.left.length ? [first, second, "right"] : [second, first, "left"];
  const start = deep[side].length - shallow[side].length;
  shallow[side].forEach((edge, level) => (deep[side][start + level] = edge + shallow.shift - deep.shift));
  return deep;
}

/** Return the rectangle around the nodes, with room for their labels and tabs. */
function boundsOf(nodeIds, x) {
  const bounds = { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity };
  for (const node of nodeIds) {
    bounds.left = Math.min(bounds.left, x[node] - SPACING / 2);
    bounds.right = Math.max(bounds.right, x[node] + SPACING / 2);
    bounds.top = Math.min(bounds.top, node ? tops[depth[node] - 1] + CARD.height : -8);
    bounds.bottom = Math.max(bounds.bottom, tops[depth[node]] + CARD.height + 16);
  }
  return bounds;
}
