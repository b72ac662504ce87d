import { el } from "../dom.js";
import { badge, select, userText } from "./basics.js";

const THEME = "owlstream.theme";
const root = document.documentElement;
root.style.colorScheme = localStorage.getItem(THEME) ?? "";

function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.style.colorScheme || preferred) === "dark" ? "light" : "dark";
  root.style.colorScheme = next === preferred ? "" : next;
  localStorage.setItem(THEME, root.style.colorScheme);
}

export function topBar(visit, current, signOut) {
  const { me, learner, learners, pages } = visit;
  const links = pages.map((page) =>
    el("a", { href: visit.link(page.name), ariaCurrent: page === current ? "page" : null }, page.title),
  );
  const onchange = ({ target }) => (location.hash = `#/${target.value}/${current.name}`);
  const names = learners.map(({ name }) => [name, name]);
  return el(
    "header.top-bar",
    el("span.brand", el("img", { src: "console/owl.svg", alt: "" }), el("span", "owlstream")),
    select(names, learner.name, { ariaLabel: "Learner", onchange }),
    el("nav", { ariaLabel: "Pages" }, links),
    el(
      ".account",
      el("span.who", me.name !== me.role && userText(me.name), badge(me.role)),
      el("button.quiet", { ariaLabel: "Switch between light and dark", onclick: switchTheme }, el("span.half-moon")),
      el("button.quiet", { onclick: signOut }, "Sign out"),
    ),
  );
}
