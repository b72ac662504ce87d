// A learner's settings. The form is built from the API's description, so each limit and default is written once.

import { service } from "../api.js";
import { el, fill } from "../dom.js";
import { words } from "../format.js";
import { attempt, notify } from "../notices.js";
import { field, section, select } from "../parts/basics.js";

const ABOUT_TRAINING = /train|promote|version|buffer|epoch|inversion|weight/;

export async function showLearnerSettings(content, { api, learner }) {
  const { schemas } = (await service.get("/openapi.json")).components;
  const named = (name) => Object.entries(schemas).find(([own]) => own.split("-")[0] === name)[1].properties;
  const { rules: _, ...plain } = named("LearnerSettings");
  const controlsOf = (properties, values) =>
    Object.entries(properties).map(([name, schema]) => control(name, schema, values[name]));
  const [settings, rules] = [
    controlsOf(plain, learner.settings),
    controlsOf(named("RuleChoices"), learner.settings.rules),
  ];
  const group = (controls) =>
    el(
      ".form-grid",
      controls.map(({ element }) => element),
    );
  // Only what was changed is sent, so that the rest go on following the defaults.
  const changes = (controls) =>
    Object.fromEntries(controls.filter((one) => one.read() !== one.saved).map((one) => [one.name, one.read()]));

  const save = el("button.primary", { disabled: true }, "Save settings");
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(async () => {
      await api.patch("", { settings: { ...changes(settings), rules: changes(rules) } });
      for (const one of [...settings, ...rules]) one.saved = one.read();
      save.disabled = true;
      notify("The settings are saved.");
    });
  };
  fill(
    content,
    el(
      "form.stack",
      { onsubmit, oninput: () => (save.disabled = false) },
      section("Frames and labelling", null, group(settings.filter(({ name }) => !ABOUT_TRAINING.test(name)))),
      section("Training", null, group(settings.filter(({ name }) => ABOUT_TRAINING.test(name)))),
      section(
        "Rules",
        `Single rules that differ from this learner's preset, which is “${learner.preset}”.`,
        group(rules),
      ),
      el(".save-bar", save),
    ),
  );
}

function control(name, schema, saved) {
  const { type, enum: choices, minimum, maximum } = schema.anyOf?.[0] ?? schema;
  const hint = schema.description?.replace(/\bnull\b/, "empty").replaceAll("`", "");
  const as = (input, read) => ({ name, saved, read, element: field(words(name), input, hint) });
  if (choices) {
    const input = select([["", "As the preset"], ...choices.map((one) => [one, one])], saved ?? "");
    return as(input, () => input.value || null);
  }
  if (type === "boolean") {
    const input = select(
      [
        ["true", "On"],
        ["false", "Off"],
      ],
      `${saved}`,
    );
    return as(input, () => input.value === "true");
  }
  const step = type === "integer" ? 1 : "any";
  const input = el("input", {
    type: "number",
    value: saved,
    min: minimum,
    max: maximum,
    step,
    required: !schema.anyOf,
    placeholder: "Not set",
  });
  return as(input, () => (input.value === "" ? null : input.valueAsNumber));
}
