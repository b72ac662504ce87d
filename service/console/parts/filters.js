// A row of filters, whose controls are named after the API's query parameters.

import { el } from "../dom.js";
import { attempt } from "../notices.js";
import { field, select } from "./basics.js";

export const choice = (title, name, choices) => field(title, select(choices, undefined, { name }));
export const anyOf = (title, name, values) =>
  choice(title, name, [["", "Any"], ...values.map((value) => [value, value])]);
export const moment = (title, name) => field(title, el("input", { name, type: "datetime-local" }));

/** `apply` gets the query whenever a control changes. */
export function filters(controls, apply) {
  const query = () => {
    const valueOf = ({ type, value }) => (type === "datetime-local" && value ? new Date(value).toISOString() : value);
    return Object.fromEntries([...form.elements].map((control) => [control.name, valueOf(control)]));
  };
  const onchange = () => attempt(() => apply(query()));
  const form = el("form.filters", { onchange, onsubmit: (event) => event.preventDefault() }, controls);
  return { element: form, apply: () => apply(query()) };
}
