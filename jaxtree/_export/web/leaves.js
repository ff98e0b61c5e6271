// The ranked list of leaves, each a link into the tree.

const LEAVES_AT_ONCE = 100;

function setUpLeaves(view) {
  const { heading, order, column } = model.ranking;
  const [outcome] = outcomes;
  const list = byId("leaf-list");

  function measure(node) {
    if (!outcome.labels) return quantity(outcome, outcome.values[node][0]);
    const k = column ?? chooseClass(outcome, outcome.values[node]);
    return `${percent(outcome.values[node][k])} ${outcome.nouns[k]}`;
  }

  function item(node) {
    const path = pathTo(node).slice(1).map((step) => nodes.condition[step]).join(", ") || "all rows";
    const parts = [element("b", {}, measure(node)), ` \u00b7 ${nodes.rows[node]}`, element("span.faint", {}, path)];
    const link = element("a", { href: `#node-${node}`, title: path }, ...parts);
    link.addEventListener("click", (event) => {
      event.preventDefault(); // in a frame, the address would be the outer page's
      view.select(node);
      view.stage.scrollIntoView({ block: "nearest" });
    });
    return element("li", {}, link);
  }

  function showMore() {
    list.append(...order.slice(list.children.length, list.children.length + LEAVES_AT_ONCE).map(item));
    const nLeft = order.length - list.children.length;
    Object.assign(byId("more-leaves"), { hidden: !nLeft, textContent: `and ${counted(nLeft, "more", "more")}` });
  }

  byId("ranking").append(heading);
  byId("more-leaves").addEventListener("click", showMore);
  showMore();
}
