// The pieces that the tree and the panel are built of. Text only ever enters the page as text nodes.

const MOST_SHARES = 9; // classes in a bar or a list; the smallest of more are left out

const byId = (id) => document.getElementById(id);
const counted = (count, one, many = one + "s") => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** `element("b.big", {title: "..."}, "text", child)` */
function element(selector, { style, ...properties } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share >= 0.9995 && share < 1 - 1e-12 ? ">99.9%" : `${Number((100 * share).toFixed(1))}%`;
}

const swatch = (colour) => element("i.swatch", { style: { background: colour } });

function largestClasses(shares) {
  const present = [...shares.keys()].filter((k) => shares[k] > 0);
  return present.sort((a, b) => shares[b] - shares[a]).slice(0, MOST_SHARES);
}

function classBar(outcome, shares) {
  const targetFirst = (a, b) => (b === outcome.target) - (a === outcome.target) || a - b;
  const part = (k) => element("i", { style: { width: `${100 * shares[k]}%`, background: outcome.colours[k] } });
  return element("div.bar", {}, ...largestClasses(shares).sort(targetFirst).map(part));
}

/** The mean, and a deviation either side of it, on a scale that all nodes share. */
function rangeBar({ low, high }, mean, deviation = 0) {
  const place = (value) => 100 * Math.min(Math.max((value - low) / (high - low || 1), 0), 1);
  const range = { left: `${place(mean - deviation)}%`, right: `${100 - place(mean + deviation)}%` };
  const tick = { left: `${place(mean)}%` };
  return element("div.bar", {}, element("i.range", { style: range }), element("i.mean", { style: tick }));
}

function barOf(outcome, values, node) {
  return outcome.labels ? classBar(outcome, values) : rangeBar(outcome, values[0], outcome.deviations?.[node]);
}

function quantity({ decimals, unit }, value) {
  if (decimals !== null) return String(Number(value.toFixed(Math.min(decimals, 100))));
  const needed = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(unit)) + 1;
  return String(Number(value.toPrecision(Math.min(Math.max(needed || 4, 4), 15))));
}

function shareList({ colours, nouns }, shares) {
  const item = (k) =>
    element("data.share", { value: shares[k] }, swatch(colours[k]), `${percent(shares[k])} ${nouns[k]}`);
  const nMore = shares.filter((share) => share > 0).length - MOST_SHARES;
  return element("div.shares", {}, ...largestClasses(shares).map(item), nMore > 0 ? `and ${nMore} more` : "");
}

/** One output's prediction, its bar, and its classes' shares. */
function outcomePanel(outcome, values, node) {
  const chosen = outcome.labels && chooseClass(outcome, values);
  const text = outcome.labels ? outcome.labels[chosen] : quantity(outcome, values[0]);
  return element(
    "div.outcome",
    {},
    outcomes.length > 1 ? `Output ${outcomes.indexOf(outcome)}: ` : "Predicts ",
    element("data.prediction", { value: chosen ?? values[0] }, element("b", {}, text)),
    barOf(outcome, values, node),
    outcome.labels ? shareList(outcome, values) : "",
  );
}

const titleOf = (node) => (isLeaf(node) ? nodes.prediction[node] : columns[nodes.column[node]].name);

/** A node's box, with the label of the branch that leads to it, and a tab that folds it. */
function nodeElement(node) {
  const facts = [nodes.rows[node] + (model.showsIds ? ` \u00b7 #${node}` : ""), nodes.measure[node]];
  const made = element(
    "div.node",
    { id: `node-${node}`, role: "treeitem", ariaLevel: depth[node] + 1 },
    element(
      "div.card",
      { title: [titleOf(node), ...facts].join("\n"), style: { background: nodes.fill[node] } },
      element("b", {}, titleOf(node)),
      ...facts.map((fact) => element("span", {}, fact)),
      barOf(outcomes[0], outcomes[0].values[node], node),
    ),
  );
  if (node > 0) {
    const lines = [element("span", {}, nodes.branch[node]), element("small", {}, nodes.missing[node])];
    made.prepend(element("div.branch", { title: nodes.condition[node] }, ...lines));
    made.ariaPosInSet = node - firstChild[parent[node]] + 1;
    made.ariaSetSize = nodes.nChildren[parent[node]];
  }
  if (isLeaf(node)) made.classList.add("leaf");
  else made.append(element("div.tab", { ariaHidden: true }));
  made.dataset.node = node;
  return made;
}
