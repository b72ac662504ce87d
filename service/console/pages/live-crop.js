// Sets a source's crop. A stored frame is already cropped, so it is drawn where it lay in the camera's whole view.

import { Problem } from "../api.js";
import { el } from "../dom.js";
import { percent } from "../format.js";
import { button, field } from "../parts/basics.js";
import { confirm } from "../parts/dialog.js";
import { fetchPicture } from "../parts/picture.js";
import { sourcePath } from "./live-source.js";

const WHOLE = [0, 0, 1, 1];
const EDGES = ["Left", "Top", "Right", "Bottom"];
const SHORTEST_DRAG = 0.02;

const placed = ([left, top, right, bottom]) => ({
  left: percent(left, 2),
  top: percent(top, 2),
  width: percent(right - left, 2),
  height: percent(bottom - top, 2),
});

export function editCrop(api, source, frame) {
  const marquee = el(".marquee");
  const view = el(".crop-view", marquee);
  const inputs = EDGES.map(() =>
    el("input", { type: "number", min: 0, max: 100, step: "any", required: true, oninput: draw }),
  );
  const box = () => inputs.map((input) => input.valueAsNumber / 100);

  function draw() {
    Object.assign(marquee.style, placed(box()));
  }

  function set(edges) {
    inputs.forEach((input, edge) => (input.value = Math.round(1000 * edges[edge]) / 10));
    draw();
  }

  async function save() {
    const [left, top, right, bottom] = box();
    if (left >= right || top >= bottom) throw new Problem(0, "Left must be less than right, and top less than bottom.");
    await api.patch(sourcePath(source), { crop: `${box()}` === `${WHOLE}` ? null : box() });
  }

  set(source.crop ?? WHOLE);
  onDrag(view, set);
  if (frame) showFrame(view, frame).catch(() => {}); // the crop can be set without a picture
  const hatching = frame?.crop ? " The hatched part was cut off before this frame was stored." : "";
  return confirm({
    title: `Crop ${source.name}`,
    content: [
      el("p.muted", `Drag over the part of the view that matters. It applies from the next frame.${hatching}`),
      view,
      el(
        ".crop-edges",
        inputs.map((input, edge) => field(`${EDGES[edge]} %`, input)),
        button("Whole view", () => set(WHOLE)),
      ),
    ],
    verb: "Save",
    action: save,
  });
}

async function showFrame(view, frame) {
  const [left, top, right, bottom] = frame.crop ?? WHOLE;
  const image = el("img", {
    src: await fetchPicture(frame.image_url),
    alt: "The latest stored frame",
    draggable: false,
    style: placed(frame.crop ?? WHOLE),
  });
  await image.decode();
  view.style.setProperty("--shape", image.naturalWidth / (right - left) / (image.naturalHeight / (bottom - top)));
  view.prepend(image);
}

function onDrag(view, set) {
  const pointOf = ({ clientX, clientY }) => {
    const { left, top, width, height } = view.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1));
  };
  let start;
  view.onpointerdown = (event) => {
    start = pointOf(event);
    view.setPointerCapture(event.pointerId);
  };
  view.onpointermove = (event) => {
    if (!view.hasPointerCapture(event.pointerId)) return;
    const [[x0, y0], [x1, y1]] = [start, pointOf(event)];
    if (Math.min(Math.abs(x1 - x0), Math.abs(y1 - y0)) < SHORTEST_DRAG) return;
    set([Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)]);
  };
}
