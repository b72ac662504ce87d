// Numbers and times, in words.

export const percent = (share, digits = 0) => (share === null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const number = (value) => value.toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

const UNITS = { day: 86400, hour: 3600, minute: 60, second: 1 };

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  if (seconds < 5) return "just now";
  const [unit, length] = Object.entries(UNITS).find(([, length]) => seconds >= length);
  return `${count(Math.floor(seconds / length), unit)} ago`;
}
