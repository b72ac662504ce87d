// Messages in the corner. A failure stays until it is dismissed, or until a later action succeeds.

import { el } from "./dom.js";

const SHOWN_FOR_MS = 6000;
const area = document.getElementById("notices");

export function notify(text, action) {
  const notice = el(".notice", { role: "status" }, el("span", text), action);
  area.replaceChildren(notice);
  setTimeout(() => notice.remove(), SHOWN_FOR_MS * (action ? 3 : 1));
}

export function complain(error) {
  if (error.status === undefined) console.error(error);
  const dismiss = el("button.quiet", { onclick: clearFailure }, "Dismiss");
  area.replaceChildren(el(".notice.failure", { role: "alert" }, el("span", error.message), dismiss));
}

export const clearFailure = () => area.querySelector(".failure")?.remove();

/** Runs a user's action, and says so if it fails. */
export async function attempt(action) {
  clearFailure();
  try {
    await action();
  } catch (error) {
    complain(error);
  }
}
