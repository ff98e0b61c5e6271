// The form in which a sample is typed, with its prediction and its decision path.

const MAX_CHOICES = 100; // with more categories, a text box replaces the drop-down list
const MAX_SUGGESTIONS = 2000;
const ANOTHER = "\0"; // no label holds this character
const MIN_SHOWN_FRACTION = 0.2; // the tree unfolds to the leaves with this fraction, and to the largest

function fieldFor(column, index) {
  const field = element("label", {}, element("span", {}, column.name));
  const option = (label) => new Option(label, label);
  const groups = column.groups?.map(([label]) => option(label));
  if (column.categories?.length <= MAX_CHOICES) {
    const choices = [...column.categories.map(option), ...groups, new Option("(another)", ANOTHER)];
    field.append(element("select", {}, new Option("(missing)", ""), ...choices));
  } else {
    const format = { datetime: "YYYY-MM-DD hh:mm:ss", duration: "D days hh:mm:ss" }[column.kind];
    const placeholder = format ? format + (column.hasZone ? "+hh:mm" : "") : "(missing)";
    field.append(element("input", { placeholder, spellcheck: false }));
  }
  field.control.autocomplete = "off"; // or Back would restore the values, with no event to renew the answer
  field.classList.toggle("wide", column.name.length > 16 || ["datetime", "duration"].includes(column.kind));
  field.control.name = column.name;
  if (column.categories?.length > MAX_CHOICES) {
    const suggestions = [...groups, ...column.categories.slice(0, MAX_SUGGESTIONS).map(option)];
    document.body.append(element("datalist", { id: `categories-${index}` }, ...suggestions));
    field.control.setAttribute("list", `categories-${index}`);
  }
  field.append(element("small"));
  return field;
}

function readField(field, column) {
  const value = readValue(field.control.value, column);
  field.control.ariaInvalid = value === undefined;
  const isUnseen = column.kind === "category" && value === UNSEEN;
  field.lastChild.textContent = value === undefined ? formatHint(column) : isUnseen ? unseenHint(column) : "";
  return value;
}

function unseenHint({ groups }) {
  if (!groups.length) return "No split names this value";
  return `Taken as not seen in training. If it was, choose ${groups.map(([label]) => label).join(" or ")}.`;
}

function describeEnds({ reached, ends }) {
  const parts = ends.filter((node) => reached.get(node) > 0);
  if (parts.length > 1) {
    return `A value is missing or unknown, so the row is divided ${counted(parts.length, "way")}. This is the mix.`;
  }
  const why = isLeaf(parts[0]) ? "" : `, whose split never saw this ${titleOf(parts[0])}`;
  return `The row ends in node ${parts[0]}${why}.`;
}

function setUpForm(view) {
  const fields = columns.map(fieldFor);
  let unfoldedForRow = [];

  function showPath(path) {
    view.setOpen(unfoldedForRow, false);
    view.reached = path?.reached ?? null;
    unfoldedForRow = [];
    const used = new Set([...(view.reached?.keys() ?? [])].map((node) => nodes.column[node]));
    fields.forEach((field, index) => field.classList.toggle("asked", used.has(index)));
    if (!path) return showDetails(view.selected);

    const { reached, ends } = path;
    const heaviest = ends.reduce((best, node) => (reached.get(node) > reached.get(best) ? node : best));
    const large = [heaviest, ...ends.filter((node) => reached.get(node) >= MIN_SHOWN_FRACTION)];
    const above = [...new Set(large.flatMap((node) => pathTo(parent[node])))];
    unfoldedForRow = above.filter((node) => !view.isOpen[node]);
    view.setOpen(unfoldedForRow, true);
    const { camera } = view;
    const bounds = [camera.whole, view.boundsOf([...above, ...large])].find((b) => camera.zoomToFit(b) >= FAIR_ZOOM);
    if (bounds) camera.centre(bounds);
    view.select(heaviest);
  }

  function update() {
    const row = fields.map((field, index) => readField(field, columns[index]));
    if (row.includes(undefined)) {
      const name = columns[row.indexOf(undefined)].name;
      byId("answer").replaceChildren(`No answer yet: the value of ${name} cannot be read.`);
      view.reached = null;
      return view.redraw();
    }
    const path = traverse(row);
    const isEmpty = row.every(Number.isNaN);
    const note = isEmpty ? "That is with every value missing. Fill some in to see their path." : describeEnds(path);
    byId("answer").replaceChildren(
      ...outcomes.map((outcome) => outcomePanel(outcome, weightedValue(outcome, path))),
      element("p.faint", {}, fields.length ? note : "The tree has no split, so every row gets this."),
    );
    showPath(isEmpty ? null : path);
  }

  byId("fields").append(...fields);
  byId("fields").addEventListener("input", update);
  byId("clear").addEventListener("click", () => {
    for (const field of fields) field.control.value = "";
    update();
  });
  update();
}
