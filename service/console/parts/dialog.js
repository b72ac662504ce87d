// Modal dialogs. One whose request fails stays open, with the reason and with what was typed.

import { el, fill } from "../dom.js";

export function openDialog(title, ...content) {
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() }, el("h2", title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closed = (dialog) => new Promise((resolve) => dialog.addEventListener("close", resolve));

/** Resolves to whether the user confirmed and `action` succeeded. */
export async function confirm({ title, content, verb, danger, action }) {
  const failure = el("p.error", { role: "alert" });
  const submit = el(danger ? "button.danger.primary" : "button.primary", verb);
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  let done = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      await action?.();
      done = true;
      dialog.close();
    } catch (error) {
      fill(failure, error.message);
    }
    submit.ariaBusy = null;
  };
  const onkeydown = (event) => event.repeat && event.key === "Enter" && event.preventDefault();
  const body = typeof content === "string" ? el("p", content) : content;
  const dialog = openDialog(
    title,
    el("form.stack", { onsubmit, onkeydown }, body, failure, el(".actions.end", cancel, submit)),
  );
  (dialog.querySelector("input, select, textarea") ?? (danger ? cancel : submit)).focus();
  await closed(dialog);
  return done;
}

export async function inform(title, ...content) {
  const close = el("button.primary", { onclick: () => dialog.close() }, "Close");
  const dialog = openDialog(title, el(".stack", content, el(".actions.end", close)));
  await closed(dialog);
}
