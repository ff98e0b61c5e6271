// The search for the splits on a feature.

function setUpSearch(view) {
  const box = byId("search");
  let found = [];
  let current = 0;

  function go(step) {
    current = (current + step + found.length) % (found.length || 1);
    const place = found.length ? `${current + 1} of ${counted(found.length, "split")}` : "No split uses it";
    byId("found").textContent = box.value.trim() && place;
    byId("previous").disabled = byId("next").disabled = found.length < 2;
    if (found.length) view.select(found[current]);
    view.redraw();
  }

  function search() {
    const text = box.value.trim().toLowerCase();
    const names = columns.map((column) => column.name.toLowerCase());
    const isWanted = names.map(names.includes(text) ? (name) => name === text : (name) => name.includes(text));
    found = text ? [...parent.keys()].filter((node) => isWanted[nodes.column[node]]) : [];
    view.matches = new Set(found);
    view.aboveMatches = new Set(found.map((node) => parent[node]));
    for (const node of view.aboveMatches) if (node > 0) view.aboveMatches.add(parent[node]);
    current = 0;
    go(0);
  }

  byId("column-names").append(...columns.map((column) => new Option(column.name)));
  box.addEventListener("input", search);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter") go(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") view.stage.focus();
  });
  byId("previous").addEventListener("click", () => go(-1));
  byId("next").addEventListener("click", () => go(1));
}
