// The elements of the tree and the panel. Text only ever enters the page as text nodes.

const MAX_CLASSES = 9; // classes in a bar or a list; the smallest of more are left out

const byId = (id) => document.getElementById(id);
const counted = (count, one, many = one + "s") => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** Create an element, as in `element("b.big", {title: "..."}, "text", child)` */
function element(selector, { style, ...properties } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const created = Object.assign(document.createElement(tag), properties);
  Object.assign(created.style, style);
  created.classList.add(...classes);
  created.append(...children);
  return created;
}

function percent(fraction) {
  if (fraction > 0 && fraction < 0.0005) return "<0.1%";
  return fraction >= 0.9995 && fraction < 1 - 1e-12 ? ">99.9%" : `${Number((100 * fraction).toFixed(1))}%`;
}

const swatch = (colour) => element("i.swatch", { style: { background: colour } });

function largestClasses(probabilities) {
  const present = [...probabilities.keys()].filter((k) => probabilities[k] > 0);
  return present.sort((a, b) => probabilities[b] - probabilities[a]).slice(0, MAX_CLASSES);
}

function classBar(outcome, probabilities) {
  const targetFirst = (a, b) => (b === outcome.target) - (a === outcome.target) || a - b;
  const part = (k) => element("i", { style: { width: `${100 * probabilities[k]}%`, background: outcome.colours[k] } });
  return element("div.bar", {}, ...largestClasses(probabilities).sort(targetFirst).map(part));
}

/** Return a bar of the mean and a standard deviation either side of it, on one scale for all nodes. */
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

function probabilityList({ colours, nouns }, probabilities) {
  const label = (k) => `${percent(probabilities[k])} ${nouns[k]}`;
  const item = (k) => element("data.probability", { value: probabilities[k] }, swatch(colours[k]), label(k));
  const nMore = probabilities.filter((probability) => probability > 0).length - MAX_CLASSES;
  const more = nMore > 0 ? `and ${nMore} more` : "";
  return element("div.probabilities", {}, ...largestClasses(probabilities).map(item), more);
}

/** Return the panel of one output: its prediction, its bar, and its class probabilities. */
function outcomePanel(outcome, values, node) {
  const name = outcome.name ?? (outcomes.length > 1 && `Output ${outcomes.indexOf(outcome)}`);
  const chosen = outcome.labels && chooseClass(outcome, values);
  const text = outcome.labels ? outcome.labels[chosen] : quantity(outcome, values[0]);
  return element(
    "div.outcome",
    {},
    name ? `${outcomes.length > 1 ? "" : "Predicts "}${name}: ` : "Predicts ",
    element("data.prediction", { value: chosen ?? values[0] }, element("b", {}, text)),
    barOf(outcome, values, node),
    outcome.labels ? probabilityList(outcome, values) : "",
  );
}

const titleOf = (node) => (isLeaf(node) ? nodes.prediction[node] : columns[nodes.column[node]].name);

/** Return a node's box, with the label of the branch that leads to it, and a tab that folds it. */
function nodeElement(node) {
  const details = [nodes.rows[node] + (model.showsIds ? ` \u00b7 #${node}` : ""), nodes.measure[node]];
  const created = element(
    "div.node",
    { id: `node-${node}`, role: "treeitem", ariaLevel: depth[node] + 1 },
    element(
      "div.card",
      { title: [titleOf(node), ...details].join("\n"), style: { background: nodes.fill[node] } },
      element("b", {}, titleOf(node)),
      ...details.map((detail) => element("span", {}, detail)),
      barOf(outcomes[0], outcomes[0].values[node], node),
    ),
  );
  if (node > 0) {
    const lines = [element("span", {}, nodes.branch[node]), element("small", {}, nodes.missing[node])];
    created.prepend(element("div.branch", { title: nodes.condition[node] }, ...lines));
    created.ariaPosInSet = node - firstChild[parent[node]] + 1;
    created.ariaSetSize = nodes.nChildren[parent[node]];
  }
  if (isLeaf(node)) created.classList.add("leaf");
  else created.append(element("div.tab", { ariaHidden: true }));
  created.dataset.node = node;
  return created;
}
