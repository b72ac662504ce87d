// Pictures need the key too, which an <img> cannot send. So they are fetched, and the latest are kept as blobs.

import { request } from "../api.js";
import { el } from "../dom.js";

const MOST_KEPT = 400;
const kept = new Map();

export function fetchPicture(path) {
  const found =
    kept.get(path) ??
    request("GET", path)
      .then((response) => response.blob())
      .then(URL.createObjectURL);
  kept.delete(path);
  kept.set(path, found);
  found.catch(() => kept.delete(path));
  if (kept.size > MOST_KEPT) {
    const [oldest, url] = kept.entries().next().value;
    kept.delete(oldest);
    url.then(URL.revokeObjectURL, () => {});
  }
  return found;
}

const nearTheScreen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => load(target)),
  { rootMargin: "400px" },
);

async function load(holder) {
  nearTheScreen.unobserve(holder);
  const { path, alt } = holder.dataset;
  try {
    holder.replaceChildren(el("img", { src: await fetchPicture(path), alt, draggable: false }));
  } catch (error) {
    Object.assign(holder, { title: error.message, textContent: "No picture" });
  }
}

export function picture(path, alt = "") {
  const holder = el("span.picture", { "data-path": path, "data-alt": alt });
  if (kept.has(path)) load(holder);
  else if (path) nearTheScreen.observe(holder);
  return holder;
}
