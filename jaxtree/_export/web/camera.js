// Panning and zooming.

const LEGIBLE = 0.35; // below this zoom, cards give way to plain marks
const MAX_ZOOM = 2.5;
const MARGIN = 12; // around a tree that is fitted to the stage

class Camera {
  left = 0; // where the root's top centre is on the stage
  top = 0;
  zoom = 1;
  wasDragged = false; // since the last press
  whole = { left: 0, right: 1, top: 0, bottom: 1 }; // the bounds of the unfolded tree

  constructor(stage, onMove) {
    Object.assign(this, { stage, onMove });
    this.#followPointers();
    stage.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  /** A very wide tree is squeezed only sideways, so that its levels stay apart. */
  get zoomDown() {
    return Math.max(this.zoom, Math.min(LEGIBLE, this.zoomToFit({ ...this.whole, left: 0, right: 1 })));
  }

  zoomToFit({ left, right, top, bottom }) {
    const [width, height] = this.size.map((length) => Math.max(length - 2 * MARGIN, 1));
    return Math.min(width / (right - left), height / (bottom - top), 1);
  }

  get size() {
    return [this.stage.clientWidth, this.stage.clientHeight];
  }

  pan(across, down) {
    this.left += across;
    this.top += down;
    this.onMove();
  }

  /** Zoom around the point (x, y) of the stage. */
  zoomBy(factor, x = this.stage.clientWidth / 2, y = this.stage.clientHeight / 2) {
    const [across, down] = [this.zoom, this.zoomDown];
    const least = Math.min(this.zoomToFit(this.whole) / 2, this.zoom);
    this.zoom = Math.min(Math.max(this.zoom * factor, least), MAX_ZOOM);
    this.pan((this.left - x) * (this.zoom / across - 1), (this.top - y) * (this.zoomDown / down - 1));
  }

  centre(bounds, zoom = this.zoomToFit(bounds)) {
    this.zoom = zoom;
    this.left = (this.stage.clientWidth - (bounds.left + bounds.right) * zoom) / 2;
    this.top = (this.stage.clientHeight - (bounds.top + bounds.bottom) * this.zoomDown) / 2;
    this.onMove();
  }

  /** Move as little as it takes to have the bounds on the stage, and legible. */
  bringIntoView(bounds) {
    if (this.zoom < LEGIBLE) return this.centre(bounds, 0.8);
    const shift = (start, end, room) => Math.max(-start, Math.min(room - end, 0));
    const { left, top, zoom, stage } = this;
    this.pan(
      shift(left + bounds.left * zoom, left + bounds.right * zoom, stage.clientWidth),
      shift(top + bounds.top * zoom, top + bounds.bottom * zoom, stage.clientHeight),
    );
  }

  onStage({ clientX, clientY }) {
    const corner = this.stage.getBoundingClientRect();
    return [clientX - corner.left, clientY - corner.top];
  }

  #onWheel(event) {
    // Inside a notebook or a report, the wheel scrolls that until the tree is clicked.
    if (window !== window.top && !document.hasFocus() && !event.ctrlKey) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.zoomBy(Math.exp(-Math.max(Math.min(pixels, 120), -120) / 400), ...this.onStage(event));
    this.pan(-event.deltaX, 0);
  }

  /** One pointer drags, and two pinch. */
  #followPointers() {
    const pointers = new Map();
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.stage.addEventListener("pointerdown", (event) => {
      this.wasDragged = false;
      if (!event.button) pointers.set(event.pointerId, event);
    });
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, (event) => pointers.delete(event.pointerId));
    }
    this.stage.addEventListener("pointermove", (event) => {
      const last = pointers.get(event.pointerId);
      if (!last || (!this.stage.hasPointerCapture(event.pointerId) && apart(last, event) < 4)) return;
      this.stage.setPointerCapture(event.pointerId);
      this.wasDragged = true;
      const other = [...pointers.values()].find((pointer) => pointer !== last);
      if (other) this.zoomBy(apart(event, other) / (apart(last, other) || 1), ...this.onStage(other));
      else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      pointers.set(event.pointerId, event);
    });
  }
}
