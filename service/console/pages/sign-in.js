import { request, storeKey } from "../api.js";
import { el, fill } from "../dom.js";
import { field } from "../parts/basics.js";

export function signInForm(reason, onSignedIn) {
  const input = el("input", { type: "password", required: true, autocomplete: "current-password" });
  const failure = el("p.error", { role: "alert" }, reason);
  const onsubmit = async (event) => {
    event.preventDefault();
    const key = input.value.trim();
    try {
      if (/[^ -~]/.test(key)) throw new Error("This is not a key. Copy it again, with nothing around it.");
      await request("GET", "/v1/keys/me", { key });
      storeKey(key);
      onSignedIn();
    } catch (error) {
      fill(failure, error.message);
    }
  };
  return el(
    "main.sign-in",
    el(
      "form.card.stack",
      { onsubmit },
      el("img", { src: "console/owl.svg", alt: "" }),
      el("h1", "Sign in to owlstream"),
      field("Key", input),
      failure,
      el("button.primary", "Sign in"),
      el("p.muted.small", "Open the link that ", el("code", "owlstream serve"), " printed, or ask an admin for a key."),
    ),
  );
}
