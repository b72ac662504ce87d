// What an admin can do to ticked examples.

import { el } from "../dom.js";
import { ago, count, when } from "../format.js";
import { notify } from "../notices.js";
import { userText } from "../parts/basics.js";
import { askForClass } from "../parts/class-picker.js";
import { confirm } from "../parts/dialog.js";

export const signature = ({ labeler, labelled_at }) =>
  el("small", { title: when(labelled_at) }, userText(labeler ?? ""), ` · ${ago(labelled_at)}`);

/** Takes each off `examples` and off the screen as it is done, so that a second try goes on where the first failed. */
export async function oneByOne(examples, drop, change) {
  while (examples.length) {
    await change(examples[0]);
    drop([examples.shift()]);
  }
}

export function exampleActions(visit, classes, onChange) {
  const { api } = visit;

  async function relabel(examples, drop) {
    const many = count(examples.length, "example");
    const action = async (label) => {
      const moving = examples.filter((example) => example.label !== label);
      await oneByOne(moving, drop, ({ id }) => api.patch(`/examples/${id}`, { label }));
      notify([`${many} relabelled `, userText(label)]);
    };
    if (await askForClass({ title: `Relabel ${many}`, classes, action })) await onChange?.();
  }

  async function erase(examples, drop) {
    const content = `This erases ${count(examples.length, "picture")}, with the answers given. It cannot be undone.`;
    const action = () => oneByOne(examples, drop, ({ id }) => api.delete(`/examples/${id}`));
    if (await confirm({ title: "Erase the ticked examples?", content, verb: "Erase", danger: true, action }))
      await onChange?.();
  }

  return visit.isAdmin
    ? [
        ["Relabel", relabel],
        ["Erase", erase, "danger"],
      ]
    : [];
}
