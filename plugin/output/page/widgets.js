// What the views are made of. Text from the job enters the page only as text nodes, here.
import { addressOf, blocks, FREE, kinds, moduleOf, setFilter, siteOf, tensorOf } from "./data.js";

export const byId = (id) => document.getElementById(id);

// `name` is a tag, and then any classes: "span.muted".
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children);
  return node;
}

export function button(name, action, ...children) {
  const node = element(name, ...children);
  node.addEventListener("click", action);
  return node;
}

export function sizeText(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  let value = bytes / 1024;
  let unit = 0;
  for (; value >= 1023.95 && unit < 3; unit++) value /= 1024;
  return `${value.toFixed(unit >= 2 ? 2 : 1)} ${"KMGT"[unit]}iB`;
}

export const countText = (count, noun) =>
  `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

export const colorOf = (kind) => `var(--${kinds[kind]})`;

export function swatch(kind) {
  const node = element("span.swatch");
  node.style.background = colorOf(kind);
  return node;
}

// Row 0 is no owner, so its path leads nowhere.
export const ownerLink = (row, path) =>
  row ? button("button.link", () => setFilter({ owner: row }), path) : element("code", path);

export function hideTip() {
  byId("tip").hidden = true;
}

// `describe` gets the mouse event, and returns a heading and further lines.
export function addTip(node, describe) {
  node.addEventListener("mouseleave", hideTip);
  node.addEventListener("mousemove", (event) => {
    const tip = byId("tip");
    const [heading, ...lines] = describe(event).filter(Boolean);
    tip.replaceChildren(
      element("p", element("code", heading)),
      ...lines.map((line) => element("p.muted", line)),
    );
    tip.hidden = false;
    tip.style.left = "0";
    const { width, height } = tip.getBoundingClientRect();
    const below = event.clientY + 16;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - width - 24))}px`;
    tip.style.top = `${below + height < innerHeight ? below : Math.max(0, below - height - 28)}px`;
  });
}

export function describeBlock(block) {
  const requested = blocks.kind[block] === FREE ? "" : ` (${blocks.requested[block]} B requested)`;
  return [
    blocks.path[block] || kinds[blocks.kind[block]],
    `${sizeText(blocks.size[block])} at ${addressOf(block)}${requested}`,
    blocks.path[block] && `${kinds[blocks.kind[block]]} ${tensorOf(block)}`,
    moduleOf(block) && `saved in ${moduleOf(block)}`,
    siteOf(block) && `allocated at ${siteOf(block)}`,
  ];
}

const ROW_HEIGHT = 22;
// Browsers cap an element's height, Firefox at 17 million pixels.
const MAX_HEIGHT = 8e6;

// A scrolling list that makes only the rows in view. Returns a function that sets its items.
export function virtualList(list, rowsInView, makeRow) {
  const pane = element("div.window");
  const track = element("div", pane);
  list.append(track);
  let items = [];
  const draw = () => {
    const range = list.scrollHeight - list.clientHeight;
    const hidden = Math.max(0, items.length - rowsInView);
    const first = range > 0 ? Math.round(Math.min(1, list.scrollTop / range) * hidden) : 0;
    hideTip();
    pane.replaceChildren(...Array.from(items.slice(first, first + rowsInView), makeRow));
  };
  list.addEventListener("scroll", draw);
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  return (newItems) => {
    items = newItems;
    list.style.maxHeight = `${rowsInView * ROW_HEIGHT}px`;
    track.style.height = `${Math.min(items.length * ROW_HEIGHT, MAX_HEIGHT)}px`;
    list.scrollTop = 0;
    draw();
  };
}
