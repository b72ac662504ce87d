// Chooses a class: a suggestion by its digit, any class by typing, or a new one after a confirmation.

import { el, fill } from "../dom.js";
import { count, percent } from "../format.js";
import { keyCap, meter, userText } from "./basics.js";
import { byName, findClasses, sameClassKey } from "./class-search.js";
import { closed, confirm, openDialog } from "./dialog.js";
import { picture } from "./picture.js";

const MOST_ROWS = 9;
const MOST_MATCHES = 6;
let pickers = 0;

export class ClassPicker {
  #id = `classes-${++pickers}`;
  #classes = [];
  #top = [];
  #rows = [];
  #active = -1;
  #list = el("ul.choices", { id: this.#id, role: "listbox", ariaLabel: "Classes" });
  #hint = el("p.muted.small");
  input = el("input", {
    role: "combobox",
    ariaLabel: "Class",
    ariaExpanded: "true",
    "aria-controls": this.#id,
    placeholder: "Type to find or make a class",
    maxLength: 200,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    oninput: () => this.#draw(),
    onkeydown: (event) => this.#onKey(event),
  });
  element = el(".picker", this.input, this.#list, this.#hint);

  constructor(onPick) {
    this.onPick = onPick;
  }

  /** `top` holds the likeliest classes. With none, a short list of classes is shown whole, favouring none. */
  offer(classes, top = []) {
    [this.#classes, this.#top, this.input.value] = [classes, top, ""];
    this.#draw();
  }

  /** For while the field does not have the focus. */
  get shortcuts() {
    const digits = Array.from({ length: MOST_ROWS }, (_, row) => [row + 1, () => this.#typed || this.#pick(row)]);
    return { ...Object.fromEntries(digits), Enter: () => this.#pick(this.#active), "/": () => this.input.focus() };
  }

  /** A letter pressed anywhere on the page lands in the field. */
  startTyping = ({ key }) => {
    if ([...key].length === 1 || key === "Dead" || key === "Process") this.input.focus();
  };

  get #typed() {
    return this.input.value.trim();
  }

  #draw() {
    const typed = this.#typed;
    const known = (label) => this.#classes.find(({ name }) => name === label);
    if (typed) {
      this.#rows = findClasses(this.#classes, typed).slice(0, MOST_MATCHES);
      if (!this.#classes.some(({ name }) => sameClassKey(name) === sameClassKey(typed)))
        this.#rows.push({ name: typed, isNew: true });
    } else if (this.#top.length) {
      this.#rows = this.#top.map(({ label, probability }) => ({ name: label, ...known(label), probability }));
    } else {
      this.#rows = this.#classes.length <= MOST_ROWS ? this.#classes.toSorted(byName) : [];
    }
    fill(
      this.#list,
      this.#rows.map((row, position) => this.#option(row, position)),
    );
    const advice = this.#classes.length
      ? `Type a few letters to search ${count(this.#classes.length, "class", "classes")}.`
      : "There are no classes yet. Type a name to make the first.";
    fill(this.#hint, !this.#rows.length && advice);
    this.#activate(typed || this.#top.length ? 0 : -1);
  }

  #option({ name, isNew, image_url, note, probability, examples }, position) {
    const likelihood = probability !== undefined;
    return el(
      "li",
      { id: `${this.#id}-${position}`, role: "option", onclick: () => this.#pick(position) },
      !this.#typed && keyCap(`${position + 1}`),
      isNew ? el("span.picture.plus", "+") : picture(image_url),
      el(
        "span.about",
        isNew && el("small", "New class"),
        el("strong", userText(name)),
        note && el("small.note", note),
        likelihood && meter(probability),
      ),
      el("span.muted.small", likelihood ? percent(probability) : !isNew && count(examples, "example")),
    );
  }

  #activate(position) {
    this.#active = position;
    [...this.#list.children].forEach((option, own) => (option.ariaSelected = `${own === position}`));
    this.input.setAttribute("aria-activedescendant", this.#list.children[position]?.id ?? "");
  }

  #onKey(event) {
    const rows = this.#rows.length;
    const action = {
      Enter: () => event.repeat || this.#pick(this.#active),
      ArrowDown: () => this.#activate((this.#active + 1) % rows),
      ArrowUp: () => this.#activate((Math.max(this.#active, 0) + rows - 1) % rows),
      Escape:
        !this.input.closest("dialog") &&
        (() => (this.offer(this.#classes, this.#top), this.input.closest("main").focus())),
    }[event.key];
    if (!action || event.isComposing) return;
    event.preventDefault();
    action();
  }

  async #pick(position) {
    const row = this.#rows[position];
    if (!row) return;
    const content = el("p", "No class is called “", userText(row.name), "” yet.");
    if (!row.isNew || (await confirm({ title: "Make a new class?", content, verb: "Make it" }))) this.onPick(row.name);
  }
}

/** The likeliest classes of several frames, by their mean probability. */
export function likeliestOf(frames) {
  const sums = new Map();
  for (const { label, probability } of frames.flatMap(({ top }) => top)) {
    sums.set(label, (sums.get(label) ?? 0) + probability);
  }
  const means = [...sums].map(([label, sum]) => ({ label, probability: sum / frames.length }));
  return means.sort((a, b) => b.probability - a.probability).slice(0, frames[0]?.top.length);
}

/** Asks for a class in a dialog, and gives its name to `action`. Resolves to whether that succeeded. */
export async function askForClass({ title, classes, top, action }) {
  const failure = el("p.error", { role: "alert" });
  let done = false;
  const picker = new ClassPicker(async (name) => {
    try {
      await action(name);
      done = true;
      dialog.close();
    } catch (error) {
      fill(failure, error.message);
    }
  });
  picker.offer(classes, top);
  const cancel = el("button", { onclick: () => dialog.close() }, "Cancel");
  const dialog = openDialog(title, el(".stack", picker.element, failure, el(".actions.end", cancel)));
  await closed(dialog);
  return done;
}
