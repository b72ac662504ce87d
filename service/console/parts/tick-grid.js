// A grid of frames that can be ticked, by pointer or by the arrow keys and Space.

import { el } from "../dom.js";
import { picture } from "./picture.js";

export class TickGrid {
  #boxes = new Map();
  element = el(".tick-grid", { role: "group", ariaLabel: "Frames", onkeydown: (event) => this.move(event) });

  /** `caption` gives what is written under a frame. */
  constructor({ caption, onChange }) {
    Object.assign(this, { caption, onChange });
    this.element.onchange = () => onChange?.();
  }

  get size() {
    return this.#boxes.size;
  }

  get frames() {
    return [...this.#boxes.values()];
  }

  get ticked() {
    return [...this.#boxes].filter(([box]) => box.checked).map(([, frame]) => frame);
  }

  add(frames, checked = false) {
    for (const frame of frames) {
      const position = this.size;
      // One stop for the Tab key, however many frames there are.
      const box = el("input", {
        type: "checkbox",
        checked,
        tabIndex: position ? -1 : 0,
        ariaLabel: `Frame ${position + 1}`,
      });
      this.#boxes.set(box, frame);
      const title = [frame.source, frame.name, frame.ref].filter(Boolean).join(" · ");
      this.element.append(
        el(
          "label.tile",
          { title },
          box,
          picture(frame.image_url),
          this.caption && el("span.caption", this.caption(frame)),
        ),
      );
    }
    this.onChange?.();
  }

  remove(frames = this.frames) {
    for (const [box, frame] of this.#boxes) {
      if (frames.includes(frame) && this.#boxes.delete(box)) box.parentElement.remove();
    }
    const [first] = this.#boxes.keys();
    if (first) first.tabIndex = 0;
    this.onChange?.();
  }

  tickAll(checked) {
    for (const box of this.#boxes.keys()) box.checked = checked;
    this.onChange?.();
  }

  focus() {
    this.element.querySelector("input")?.focus();
  }

  move(event) {
    const boxes = [...this.#boxes.keys()];
    const columns = getComputedStyle(this.element).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    boxes[boxes.indexOf(event.target) + step]?.focus();
  }
}
