// Audited accuracy against labels given, inside its 95% interval.

import { el, svg } from "../dom.js";
import { count, number, percent } from "../format.js";

const SHARES = [1, 0.75, 0.5, 0.25, 0];

/** The drawing stretches to any width, so its labels are ordinary text beside it. */
export function accuracyChart(history) {
  const latestAtEach = new Map(history.map((point) => [point.examples, point]));
  const points = [...latestAtEach.values()].sort((a, b) => a.examples - b.examples);
  const [first, last] = [points[0].examples, points.at(-1).examples];
  const x = ({ examples }) => (100 * (examples - first)) / (last - first);
  const line = (name) => points.map((point) => `${x(point)},${100 - 100 * point[name]}`);
  const dot = (point) =>
    el("span.dot", {
      title: `${percent(point.accuracy)} of ${count(point.audits, "spot check")}, with ${count(point.examples, "label")}`,
      style: { left: `${x(point)}%`, bottom: percent(point.accuracy, 2) },
    });
  const drawing = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    SHARES.map((share) => svg("line", { x1: 0, x2: 100, y1: 100 * share, y2: 100 * share })),
    svg("polygon", { points: [...line("high"), ...line("low").reverse()].join(" ") }),
    svg("polyline", { points: line("accuracy").join(" ") }),
  );
  const summary = `Accuracy went from ${percent(points[0].accuracy)} to ${percent(points.at(-1).accuracy)}`;
  return el(
    ".chart",
    { role: "img", ariaLabel: summary },
    el(
      ".y-axis",
      SHARES.map((share) => el("span", percent(share))),
    ),
    el(".plot", drawing, points.map(dot)),
    el(".x-axis", el("span", number(first)), el("span", "labels given"), el("span", number(last))),
  );
}
