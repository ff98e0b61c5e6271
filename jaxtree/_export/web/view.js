// The tree on the stage. Only the nodes in sight are elements, so a large tree costs little more than a small one.

const EASY_ZOOM = 0.8; // at first, as much is unfolded as fits at this zoom
const FAIR_ZOOM = 0.65; // accepted instead if the whole tree then fits
const MAX_FIRST_SPLITS = 60;

class TreeView {
  isOpen = new Uint8Array(nNodes);
  selected = 0;
  reached = null; // by the typed sample: a Map from node to fraction
  matches = new Set();
  aboveMatches = new Set();
  #elements = new Map();
  #frame = 0;

  constructor(stage, onSelect) {
    Object.assign(this, { stage, onSelect });
    this.camera = new Camera(stage, () => this.redraw());
    stage.style.setProperty("--card-width", `${CARD.width}px`);
    stage.style.setProperty("--card-height", `${CARD.height}px`);
    this.#layOut();
  }

  get shown() {
    return this.layout.shown;
  }

  boundsOf(nodeIds) {
    return boundsOf(nodeIds, this.layout.x);
  }

  fit() {
    this.camera.centre(this.camera.whole);
  }

  /** Unfold the splits for which `isWanted` holds, fold the others, and show the result whole. */
  unfoldOnly(isWanted) {
    this.isOpen = this.isOpen.map((_, node) => !isLeaf(node) && isWanted(node));
    this.#layOut();
    this.fit();
  }

  /** Unfold the heaviest splits first, for as long as the tree stays easy to read. */
  unfoldWhatFits() {
    if (nNodes < 2 * MAX_FIRST_SPLITS) {
      this.unfoldOnly(() => true);
      if (this.camera.zoom >= FAIR_ZOOM) return;
    }
    const isOpen = new Uint8Array(nNodes).fill(1, 0, 1);
    const waiting = childrenOf(0);
    for (let turn = 0; turn < MAX_FIRST_SPLITS && waiting.length; turn++) {
      const node = waiting.sort((a, b) => isLeaf(b) - isLeaf(a) || nodes.weight[a] - nodes.weight[b]).pop();
      if (isLeaf(node)) break;
      isOpen[node] = 1;
      const { shown, x } = layOut(isOpen);
      if (this.camera.zoomToFit(boundsOf(shown, x)) < EASY_ZOOM) isOpen[node] = 0;
      else for (const child of childrenOf(node)) waiting.push(child);
    }
    this.unfoldOnly((node) => isOpen[node]);
    if (this.camera.zoom < LEGIBLE) this.camera.bringIntoView(this.boundsOf([0]));
  }

  /** Fold or unfold nodes, keeping the node `still` where it is on the stage. */
  setOpen(nodeIds, isOpen, still = 0) {
    const before = this.layout.x[still];
    for (const node of nodeIds) this.isOpen[node] = isOpen && !isLeaf(node);
    this.#layOut();
    this.camera.pan((before - this.layout.x[still]) * this.camera.zoom, 0);
  }

  toggle(node) {
    this.setOpen([node], !this.isOpen[node], node);
    if (this.isOpen[node]) this.camera.bringIntoView(this.boundsOf(childrenOf(node).slice(0, 3)));
    this.select(node);
  }

  select(node) {
    const folded = pathTo(parent[node]).filter((above) => !this.isOpen[above]);
    if (folded.length) this.setOpen(folded, true, folded[0]);
    this.selected = node;
    this.camera.bringIntoView(this.boundsOf([node]));
    this.onSelect(node);
  }

  /** Return the next shown node at the same depth, to the left (-1) or right (1). */
  neighbour(node, side) {
    const next = this.shown[this.shown.indexOf(node) + side];
    return depth[next] === depth[node] ? next : node;
  }

  /** Return where the centre of a node's box is on the stage. */
  centreOf(node) {
    const { left, top, zoom, zoomDown } = this.camera;
    return [left + this.layout.x[node] * zoom, top + (tops[depth[node]] + CARD.height / 2) * zoomDown];
  }

  /** Return the shown node that is nearest to a point of the stage. */
  nearest(x, y) {
    const distances = this.shown.map((node) => this.centreOf(node)).map(([a, b]) => Math.hypot(a - x, b - y));
    return this.shown[distances.indexOf(distances.reduce((a, b) => Math.min(a, b)))];
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      const { left, top, zoom, zoomDown } = this.camera;
      const place = (node) => [left + this.layout.x[node] * zoom, top + tops[depth[node]] * zoomDown];
      this.#drawCanvas(place);
      this.#placeElements(place);
    });
  }

  #layOut() {
    this.layout = layOut(this.isOpen);
    this.camera.whole = this.boundsOf(this.shown);
    const folded = pathTo(parent[this.selected]).find((above) => !this.isOpen[above]);
    if (folded !== undefined) this.onSelect((this.selected = folded));
  }

  /** Draw the branches, and when zoomed out the nodes too. */
  #drawCanvas(place) {
    const { clientWidth, clientHeight } = this.stage;
    const size = { width: clientWidth * devicePixelRatio, height: clientHeight * devicePixelRatio };
    const context = Object.assign(byId("lines"), size).getContext("2d");
    const colour = (name) => getComputedStyle(this.stage).getPropertyValue(`--${name}`);
    const [line, path, match] = ["line", "path", "match"].map(colour);
    const { zoom, zoomDown } = this.camera;
    context.scale(devicePixelRatio, devicePixelRatio);

    const drawBranch = (node, thickness) => {
      const [[fromX, fromY], [x, y]] = [place(parent[node]), place(node)];
      if (Math.max(fromX, x) < 0 || Math.min(fromX, x) > clientWidth || y < 0 || fromY > clientHeight) return;
      const [rail, half] = [fromY + (CARD.height + DROP) * zoomDown, thickness / 2];
      context.fillRect(fromX - half, rail, thickness, -DROP * zoomDown);
      context.fillRect(Math.min(fromX, x) - half, rail - half, Math.abs(x - fromX) + thickness, thickness);
      context.fillRect(x - half, rail, thickness, y - rail);
    };
    context.fillStyle = line;
    for (const node of this.shown) if (node) drawBranch(node, zoom < LEGIBLE ? 0.5 : 1.2);
    context.fillStyle = path;
    for (const node of this.shown) if (node && this.#isOnPath(node)) drawBranch(node, 1 + 2.5 * this.reached.get(node));
    if (zoom >= LEGIBLE) return;

    const [width, height] = [Math.max(CARD.width * zoom, 2), CARD.height * zoomDown];
    const drawMark = (node, fill) => {
      const [x, y] = place(node);
      if (x < -width || x > clientWidth + width) return;
      context.fillStyle = fill;
      context.fillRect(x - width / 2, y, width, height);
      if (width > 6 || nodes.leavesBelow[node] > nNodes / 500) context.strokeRect(x - width / 2, y, width, height);
    };
    Object.assign(context, { strokeStyle: line, lineWidth: 0.6 });
    for (const node of this.shown) drawMark(node, nodes.fill[node]);
    for (const node of this.shown) if (this.#isOnPath(node)) drawMark(node, path);
    for (const node of this.shown) if (this.matches.has(node)) drawMark(node, match);
  }

  #isOnPath(node) {
    return this.reached?.get(node) > 0;
  }

  #placeElements(place) {
    const { clientWidth, clientHeight } = this.stage;
    const { zoom } = this.camera;
    const isInSight = ([x, y], margin = SPACING * zoom) =>
      x > -margin && x < clientWidth + margin && y > -margin && y < clientHeight + margin;
    const inSight = zoom < LEGIBLE ? [] : this.shown.filter((node) => isInSight(place(node)));
    const wanted = new Set([...inSight, this.selected]); // a screen reader needs the selected one
    for (const [node, box] of this.#elements) {
      if (!wanted.has(node) && this.#elements.delete(node)) box.remove();
    }
    for (const node of wanted) {
      if (!this.#elements.has(node)) this.#elements.set(node, byId("cards").appendChild(nodeElement(node)));
      const [x, y] = place(node);
      const box = this.#elements.get(node);
      box.style.transform = `translate(${x - (CARD.width * zoom) / 2}px, ${y}px) scale(${zoom})`;
      this.#showState(node, box);
    }
    this.stage.setAttribute("aria-activedescendant", `node-${this.selected}`);
  }

  #showState(node, box) {
    const isOpen = Boolean(this.isOpen[node]);
    box.ariaSelected = node === this.selected;
    box.classList.toggle("on-path", this.#isOnPath(node));
    box.classList.toggle("off-path", this.reached !== null && !this.#isOnPath(node));
    box.classList.toggle("match", this.matches.has(node));
    box.classList.toggle("hides-match", !isOpen && this.aboveMatches.has(node));
    if (isLeaf(node) || box.ariaExpanded === String(isOpen)) return;
    box.ariaExpanded = isOpen;
    box.lastChild.textContent = isOpen ? "\u2212" : `+ ${counted(nodes.leavesBelow[node], "leaf", "leaves")}`;
  }
}
