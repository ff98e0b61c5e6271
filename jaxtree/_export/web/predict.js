// The model's answer for one row. A row holds numbers and category codes, with NaN for a missing value.

const UNSEEN = -1; // the code of a category that training never saw
const DIVIDES = -1; // in place of a branch: the row goes down all of them
const STOPS = -2;

function branchTaken(node, value) {
  if (Number.isNaN(value)) return nodes.missingBranch[node];
  const test = nodes.test[node];
  if (test.kind === "NUMERIC") return value <= Number(test.threshold) ? 0 : 1;
  const listed = test.categories.indexOf(value);
  if (listed >= 0) return test.branches[listed];
  return { MULTIWAY: STOPS, ONE_VS_REST: 1, SUBSET: nodes.missingBranch[node] }[test.kind];
}

/** The fraction of the row that reaches each node on its way, and the nodes where it ends. */
function follow(row) {
  const reached = new Map([[0, 1]]);
  const ends = [];
  for (const [node, fraction] of reached) {
    const branch = isLeaf(node) ? STOPS : branchTaken(node, row[nodes.column[node]]);
    if (branch === STOPS) ends.push(node);
    else if (branch !== DIVIDES) reached.set(firstChild[node] + branch, fraction);
    else for (const child of childrenOf(node)) reached.set(child, fraction * nodes.share[child]);
  }
  return { reached, ends };
}

/** The class shares or the mean, mixed over the row's ends. */
function mix(outcome, { reached, ends }) {
  return outcome.values[0].map((_, k) =>
    ends.reduce((sum, node) => sum + reached.get(node) * outcome.values[node][k], 0),
  );
}

function chooseClass({ cutoff, costs }, shares) {
  if (cutoff) return shares[cutoff.positive] >= cutoff.threshold ? cutoff.positive : 1 - cutoff.positive;
  if (!costs) {
    const largest = Math.max(...shares);
    return shares.findIndex((share) => share >= largest * (1 - model.tolerance));
  }
  const expected = shares.map((_, k) => shares.reduce((sum, share, truth) => sum + share * costs[truth][k], 0));
  const bound = Math.min(...expected) * (1 + model.tolerance);
  return expected.findIndex((cost) => cost <= bound);
}
