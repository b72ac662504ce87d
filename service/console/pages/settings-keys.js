import { service } from "../api.js";
import { el, fill } from "../dom.js";
import { when } from "../format.js";
import { badge, button, field, select, table, userText } from "../parts/basics.js";
import { confirm, inform } from "../parts/dialog.js";

const ROLES = [
  ["labeler", "Labeler: labels and browses frames"],
  ["camera", "Camera: posts frames"],
  ["viewer", "Viewer: reads status, and sees no picture"],
  ["admin", "Admin: does everything"],
];

export async function showKeys(content, visit) {
  const keys = await service.all("/v1/keys");
  const row = (key) => [
    [userText(key.name), " ", key.id === visit.me.id && badge("you", "known")],
    key.role,
    key.learner ?? el("span.muted", "all"),
    when(key.created_at),
    key.revoked_at
      ? badge("revoked")
      : button("Revoke", () => revoke(key, visit), { kind: "danger", ariaLabel: `Revoke ${key.name}` }),
  ];
  fill(
    content,
    el(
      ".spread",
      el("p.muted", "Give each person and camera a key of their own. Its name is kept with every label."),
      button("New key", () => create(visit), { kind: "primary" }),
    ),
    el(".card", table(["Name", "Role", "Learner", "Made", ""], keys.map(row))),
  );
}

async function create(visit) {
  const name = el("input", { required: true, maxLength: 200 });
  const role = select(ROLES);
  const learner = select([["", "All learners"], ...visit.learners.map(({ name }) => [name, name])]);
  let issued;
  const action = async () =>
    (issued = await service.post("/v1/keys", { name: name.value, role: role.value, learner: learner.value || null }));
  const content = [field("Name", name), field("Role", role), field("Learner", learner)];
  if (!(await confirm({ title: "New key", content, verb: "Make it", action }))) return;
  const copyable = (title, value) =>
    field(title, el("input.secret", { value, readOnly: true, onfocus: ({ target }) => target.select() }));
  const link = new URL(`#key=${encodeURIComponent(issued.key)}`, location.href).href;
  await inform(
    "Copy the key now",
    el("p.muted", "It is shown this once."),
    copyable("Key", issued.key),
    issued.role !== "camera" && copyable("Sign-in link", link),
  );
  visit.reload();
}

async function revoke(key, visit) {
  const own = key.id === visit.me.id && " You are signed in with it.";
  const content = el(
    "p",
    "The key ",
    el("strong", userText(key.name)),
    " stops working at once. The labels given with it stay.",
    own,
  );
  const action = () => service.delete(`/v1/keys/${key.id}`);
  if (await confirm({ title: "Revoke this key?", content, verb: "Revoke", danger: true, action })) visit.reload();
}
