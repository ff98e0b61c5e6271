// The side panel, the legend and the controls, and the start-up of the page.

const PAN_STEP = 80;
const ZOOM_STEP = 1.4;

function showDetails(node) {
  const ifMissing = (step) => element("span.faint", {}, nodes.missing[step] && ` (${nodes.missing[step]})`);
  const condition = (step) => element("li", {}, nodes.condition[step], ifMissing(step));
  const kind = isLeaf(node) ? "a leaf" : `splits on ${titleOf(node)}`;
  const part = view.reached?.get(node) < 1 ? `It takes only ${percent(view.reached.get(node))} of the row above.` : "";
  byId("details").replaceChildren(
    element("h2", {}, `Node ${node}: ${kind}`),
    element("p.faint", {}, [nodes.rows[node], nodes.spread[node]].filter(Boolean).join(", ")),
    element("p.part", {}, part),
    ...outcomes.map((outcome) => outcomePanel(outcome, outcome.values[node], node)),
    element("ol", { ariaLabel: "The path to it" }, ...pathTo(node).slice(1).map(condition)),
  );
}

function showLegend() {
  const item = ([colour, label]) => element("span", {}, colour ? swatch(colour) : "", label);
  byId("key").append(...model.swatches.map(item));
  byId("notes").append(...model.notes.map((note) => element("p", {}, note)));
  byId("notes").parentElement.before(...model.caveats.map((note) => element("p", {}, note)));
  const size = [counted(nodes.leavesBelow[0], "leaf", "leaves"), `depth ${depth.at(-1)}`, nodes.rows[0]];
  if (outcomes[0].name) size.unshift(`predicts ${outcomes.map((outcome) => outcome.name).join(", ")}`);
  if (model.forestSize > 1) size.unshift(`tree 1 of ${model.forestSize.toLocaleString("en")}`);
  byId("size").append(size.join(" \u00b7 "));
}

function setUpControls(view) {
  const { camera, stage } = view;
  const buttons = {
    fold: () => view.unfoldOnly((node) => node === 0),
    unfold: () => view.unfoldOnly(() => true),
    "zoom-in": () => camera.zoomBy(ZOOM_STEP, ...view.centreOf(view.nearest(...camera.size.map((size) => size / 2)))),
    "zoom-out": () => camera.zoomBy(1 / ZOOM_STEP),
    fit: () => view.fit(),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);

  const toggle = () => view.toggle(view.selected);
  const keys = {
    ArrowUp: () => view.select(Math.max(parent[view.selected], 0)),
    ArrowDown: () => view.select(childrenOf(view.selected)[0] ?? view.selected),
    ArrowLeft: () => view.select(view.neighbour(view.selected, -1)),
    ArrowRight: () => view.select(view.neighbour(view.selected, 1)),
    Home: () => view.select(0),
    Enter: toggle,
    " ": toggle,
    "+": buttons["zoom-in"],
    "=": buttons["zoom-in"],
    "-": buttons["zoom-out"],
    0: buttons.fit,
    "/": () => byId("search").select(),
  };
  const pans = { ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [1, 0], ArrowRight: [-1, 0] };
  stage.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
    event.preventDefault();
    if (event.shiftKey && pans[event.key]) camera.pan(...pans[event.key].map((sign) => sign * PAN_STEP));
    else keys[event.key]();
  });

  stage.addEventListener("click", (event) => {
    const { target, detail: nClicks } = event;
    if (camera.wasDragged) return;
    if (camera.zoom < LEGIBLE) return view.select(view.nearest(...camera.onStage(event)));
    const node = Number(target.closest(".node")?.dataset.node);
    if (Number.isNaN(node)) return;
    if (target.matches(".tab") || nClicks === 2) view.toggle(node);
    else view.select(node);
  });
}

/** In a hidden tab or notebook cell the stage has no size yet, so the first view waits until it has. */
function followSize(view) {
  let width = 0;
  new ResizeObserver(() => {
    if (!view.stage.clientWidth || !view.stage.clientHeight) return;
    if (width) view.camera.pan((view.stage.clientWidth - width) / 2, 0);
    else if (model.firstDepth === null) view.unfoldWhatFits();
    else view.unfoldOnly((node) => depth[node] < model.firstDepth);
    width = view.stage.clientWidth;
  }).observe(view.stage);
}

const view = new TreeView(byId("stage"), showDetails);
showLegend();
showDetails(0);
setUpControls(view);
setUpSearch(view);
if (model.forestSize > 1) byId("trial").remove(); // one tree's answer is not the forest's
else setUpForm(view);
setUpLeaves(view);
followSize(view);
