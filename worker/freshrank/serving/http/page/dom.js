// Ids and titles are anybody's text, so it enters the page as text nodes only, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const duration = (seconds) => (seconds < 1 ? `${number(seconds * 1000)} ms` : `${number(seconds)} s`);
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function ago(time) {
  const seconds = Math.max(0, Date.now() / 1000 - time);
  const [unit, size] = [["y", 365.25 * 86400], ["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}
