// The prediction for one sample. A sample holds numbers and category codes, with NaN for a missing value.

const UNSEEN = -1; // the code of a category that training never saw
const FRACTIONAL = -1; // in place of a branch: the sample goes down all of them
const STOPS = -2;

function branchTaken(node, value) {
  if (Number.isNaN(value)) return nodes.missingBranch[node];
  const split = nodes.split[node];
  if (split.kind === "NUMERIC") return value <= Number(split.threshold) ? 0 : 1;
  const listed = split.categories.indexOf(value);
  if (listed >= 0) return split.branches[listed];
  return { MULTIWAY: STOPS, ONE_VS_REST: 1, SUBSET: nodes.missingBranch[node] }[split.kind];
}

/** Return the fraction of the sample that reaches each node, and the nodes where it ends. */
function traverse(sample) {
  const reached = new Map([[0, 1]]);
  const ends = [];
  for (const [node, fraction] of reached) {
    const branch = isLeaf(node) ? STOPS : branchTaken(node, sample[nodes.column[node]]);
    if (branch === STOPS) ends.push(node);
    else if (branch !== FRACTIONAL) reached.set(firstChild[node] + branch, fraction);
    else for (const child of childrenOf(node)) reached.set(child, fraction * nodes.fraction[child]);
  }
  return { reached, ends };
}

/** Return the class probabilities or the mean, weighted over the nodes where the sample ends. */
function weightedValue(outcome, { reached, ends }) {
  return outcome.values[0].map((_, k) =>
    ends.reduce((sum, node) => sum + reached.get(node) * outcome.values[node][k], 0),
  );
}

function chooseClass({ cutoff, costs }, probabilities) {
  if (cutoff) return probabilities[cutoff.positive] >= cutoff.threshold ? cutoff.positive : 1 - cutoff.positive;
  if (!costs) {
    const largest = Math.max(...probabilities);
    return probabilities.findIndex((probability) => probability >= largest * (1 - model.tolerance));
  }
  const expected = probabilities.map((_, k) => probabilities.reduce((sum, p, truth) => sum + p * costs[truth][k], 0));
  const bound = Math.min(...expected) * (1 + model.tolerance);
  return expected.findIndex((cost) => cost <= bound);
}
