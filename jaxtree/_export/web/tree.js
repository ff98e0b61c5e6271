// The model. Nodes are numbered in level order, and each field of `nodes` has an item for each.

const model = JSON.parse(document.getElementById("model").textContent);
const { nodes, columns, outcomes } = model;
const nNodes = nodes.nChildren.length;

const parent = [-1];
const depth = [0];
const firstChild = nodes.nChildren.map((count, node) => {
  for (let branch = 0; branch < count; branch++) {
    parent.push(node);
    depth.push(depth[node] + 1);
  }
  return parent.length - count;
});

const isLeaf = (node) => nodes.nChildren[node] === 0;
const childrenOf = (node) => Array.from({ length: nodes.nChildren[node] }, (_, i) => firstChild[node] + i);

/** Return the nodes from the root down to this one. */
function pathTo(node) {
  const path = [];
  for (; node >= 0; node = parent[node]) path.push(node);
  return path.reverse();
}
