// Details, sorting, trees, heat maps and the flame graph. All text is formatted before it gets here, and is only ever
// set as textContent.
"use strict";

const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// Details. They follow a mouse, and stay at what was tapped or has the focus until something else is chosen.

const tip = document.getElementById("tip");
const cursor = document.getElementById("cursor");

// A function that gives the rectangle at which the details stay, or null while they follow the mouse.
let anchor = null;

function placeTip(box) {
  const gap = 8;
  const below = box.bottom + gap + tip.offsetHeight < window.innerHeight || box.top < gap + tip.offsetHeight;
  const left = Math.min(box.left, document.documentElement.clientWidth - tip.offsetWidth - 4);
  tip.style.left = `${Math.max(4, left)}px`;
  tip.style.top = `${below ? box.bottom + gap : box.top - gap - tip.offsetHeight}px`;
}

function showTip(text, box, stays) {
  tip.hidden = !text;
  anchor = text && stays ? box : null;
  if (!anchor) cursor.hidden = true;
  if (!text) return;
  tip.textContent = text;
  placeTip(box());
}

function showTipOf(element) {
  cursor.hidden = true;
  showTip(element?.dataset.tip, () => element.getBoundingClientRect(), true);
}

// Heat maps. `map.cells` holds, row by row, an index into `map.values`. A value is a level from 0 to 1, or "missing",
// or null for an empty cell, and then a text.

const maps = new Map(all("canvas[data-map]").map((canvas) => [canvas, JSON.parse(canvas.dataset.map)]));

function drawMap(map, canvas) {
  const [columns, rows] = [map.columns.length, map.rows.length];
  const [width, height] = [Math.ceil(1024 / columns), Math.ceil(1024 / rows)];
  canvas.width = columns * width;
  canvas.height = rows * height;
  const gap = (cells, size) => (cells > 32 ? 0 : Math.min(4, size / 10));
  const [gapX, gapY] = [gap(columns, width), gap(rows, height)];
  const style = getComputedStyle(canvas);
  const stops = style.getPropertyValue("--heat").match(/#\w{6}/g);
  const channels = stops.map((stop) => [1, 3, 5].map((at) => parseInt(stop.slice(at, at + 2), 16)));
  const colours = map.values.map(([level]) => {
    if (typeof level !== "number") return level && style.getPropertyValue("--missing");
    const place = level * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    return `rgb(${channels[below].map((from, at) => from + (channels[below + 1][at] - from) * (place - below))})`;
  });
  const context = canvas.getContext("2d");
  map.cells.forEach((value, index) => {
    if (!colours[value]) return;
    const [x, y] = [(index % columns) * width, Math.floor(index / columns) * height];
    context.fillStyle = colours[value];
    context.fillRect(x + gapX / 2, y + gapY / 2, width - gapX, height - gapY);
  });
}

function cellAt(canvas, map, event) {
  const box = canvas.getBoundingClientRect();
  const cell = (offset, size, count) => clamp(Math.floor((offset / size) * count), 0, count - 1);
  return [
    cell(event.clientY - box.top, box.height, map.rows.length),
    cell(event.clientX - box.left, box.width, map.columns.length),
  ];
}

function describeCell(map, [row, column]) {
  return `${map.rows[row]}${map.columns[column]}\n${map.values[map.cells[row * map.columns.length + column]][1]}`;
}

function heaviestCell(map) {
  const level = (index) => Number(map.values[map.cells[index]][0]) || 0;
  const index = map.cells.reduce((best, _, next) => (level(next) > level(best) ? next : best), 0);
  return [Math.floor(index / map.columns.length), index % map.columns.length];
}

function chooseCell(canvas, map, [row, column]) {
  const [rows, columns] = [map.rows.length, map.columns.length];
  map.chosen = [clamp(row, 0, rows - 1), clamp(column, 0, columns - 1)];
  const [top, left] = [map.chosen[0] / rows, map.chosen[1] / columns].map((share) => `${100 * share}%`);
  Object.assign(cursor.style, { top, left, height: `${100 / rows}%`, width: `${100 / columns}%` });
  canvas.after(cursor);
  cursor.hidden = false;
  showTip(describeCell(map, map.chosen), () => cursor.getBoundingClientRect(), true);
}

maps.forEach(drawMap);
for (const query of ["(prefers-color-scheme: dark)", "print"]) {
  matchMedia(query).addEventListener("change", () => maps.forEach(drawMap));
}

// The pointer.

document.addEventListener("pointermove", (event) => {
  if (event.pointerType === "touch") return;
  const map = maps.get(event.target);
  const text = map
    ? describeCell(map, cellAt(event.target, map, event))
    : event.target.closest?.("[data-tip]")?.dataset.tip;
  const beside = () => ({ left: event.clientX + 12, top: event.clientY - 4, bottom: event.clientY + 8 });
  if (text || !anchor) showTip(text, beside, false);
});
document.documentElement.addEventListener("pointerleave", () => anchor || showTip());

// A finger that scrolls makes no click, so it opens nothing.
document.addEventListener("click", (event) => {
  const map = maps.get(event.target);
  if (map) chooseCell(event.target, map, cellAt(event.target, map, event));
  else showTipOf(event.target.closest("[data-tip]"));
});
document.addEventListener("scroll", () => (anchor ? placeTip(anchor()) : showTip()), true);

// The keyboard. A table or a chart is one stop of the Tab key, and the arrows move among its details.

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const GROUPS = "tbody, .bars, .flame, .split, svg";
const detailsIn = (group) => all("[data-tip]:not([data-tip=''])", group).filter((item) => !item.closest("[hidden]"));

function makeTabStop(group, chosen) {
  for (const item of all("[data-tip]", group)) item.tabIndex = item === chosen ? 0 : -1;
}

// Left and right go in reading order; up and down to the nearest item of the next line that has one.
function neighbour(item, items, [down, right]) {
  if (right) return items[items.indexOf(item) + right];
  const from = item.getBoundingClientRect();
  const distances = items.map((other) => {
    const to = other.getBoundingClientRect();
    const [lines, aside] = [(to.top - from.top) * down, Math.max(to.left - from.left, from.left + 1 - to.right, 0)];
    return lines > 1 ? lines * 1e4 + aside : Infinity;
  });
  const least = Math.min(...distances);
  return least < Infinity ? items[distances.indexOf(least)] : undefined;
}

for (const group of all(GROUPS)) makeTabStop(group, group.querySelector("[data-tip]:not([data-tip=''])"));

// The browser does not know that a table's headings and first column stay in place, and would leave a cell under them.
function bringIntoView(cell) {
  const scroller = cell?.closest(".scroll");
  if (!scroller) return;
  const box = (element) => element.getBoundingClientRect();
  if (cell.cellIndex > 0) {
    scroller.scrollLeft += Math.max(0, box(cell).right - box(scroller).right);
    scroller.scrollLeft -= Math.max(0, box(cell.parentElement.cells[0]).right - box(cell).left);
  }
  if (cell.matches("td")) scroller.scrollTop -= Math.max(0, box(scroller.querySelector("th")).bottom - box(cell).top);
}

document.addEventListener("focusin", ({ target }) => {
  const map = maps.get(target);
  if (target.matches(":focus-visible")) bringIntoView(target.closest("td, th"));
  if (map) return chooseCell(target, map, map.chosen ?? heaviestCell(map));
  if (target.dataset.tip) makeTabStop(target.closest(GROUPS), target);
  showTipOf(target);
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (key === "Escape") return showTip();
  const [step, map] = [ARROWS[key], maps.get(target)];
  if (!step || event.altKey || event.ctrlKey || event.metaKey || !(map || target.dataset.tip)) return;
  event.preventDefault();
  if (map) chooseCell(target, map, map.chosen.map((at, axis) => at + step[axis] * (event.shiftKey ? 8 : 1)));
  else neighbour(target, detailsIn(target.closest(GROUPS)), step)?.focus();
});

// Tables. Numbers sort largest first and text from A; a second click reverses. Empty cells always go last.

function sortBy(heading) {
  const isText = heading.classList.contains("text");
  const current = heading.getAttribute("aria-sort");
  const ascending = current ? current === "descending" : isText;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const body = heading.closest("table").tBodies[0];
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = Array.from(body.rows, (row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: isText ? cell.textContent : cell.dataset.value };
  });
  rows.sort((a, b) => {
    if (!a.key || !b.key) return !a.key - !b.key;
    const order = isText ? collator.compare(a.key, b.key) : Number(a.key) - Number(b.key);
    return ascending ? order : -order;
  });
  body.append(...rows.map(({ row }) => row));
  makeTabStop(body, detailsIn(body)[0]);
  heading.closest(".scroll").scrollTop = 0;
}

for (const button of all("thead th button")) {
  button.parentElement.addEventListener("click", () => sortBy(button.parentElement));
}

// A row of a tree is hidden while any row above it that has less depth is folded.
for (const button of all("button.fold")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") === "false");
    const body = button.closest("tbody");
    let foldedAt = Infinity;
    for (const row of body.rows) {
      const depth = Number(row.dataset.depth);
      row.hidden = depth > foldedAt;
      if (!row.hidden) foldedAt = row.querySelector("[aria-expanded=false]") ? depth : Infinity;
    }
    makeTabStop(body, detailsIn(body)[0]);
  });
}

// The flame graph. Zooming stretches a box and its callers over the whole width.

for (const flame of all(".flame")) {
  const boxes = new Map(all("button", flame).map((box) => [box, box.dataset.box.split(",").map(Number)]));
  flame.addEventListener("click", ({ target }) => {
    if (!boxes.has(target)) return;
    const [, start, whole] = boxes.get(target);
    for (const [box, [, left, width]] of boxes) {
      const [from, to] = [left, left + width].map((edge) => clamp((edge - start) / whole, 0, 1));
      // The edges are rounded, so a neighbour can reach in by a hair.
      box.hidden = (to - from) * whole < 1e-5;
      Object.assign(box.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
    }
  });
}

// An axis leaves out the labels that have no room.

function thinLabels() {
  for (const axis of all(".across")) {
    const labels = Array.from(axis.children);
    for (const label of labels) label.hidden = false;
    const boxes = labels.map((label) => label.getBoundingClientRect());
    const collides = (stride) =>
      boxes.some((box, at) => at % stride === 0 && box.width > 0 && boxes[at + stride]?.left < box.right + 6);
    let stride = 1;
    while (collides(stride)) stride++;
    labels.forEach((label, at) => (label.hidden = at % stride !== 0));
  }
}

function fitToScreen() {
  thinLabels();
  for (const cue of all(".more-columns")) {
    cue.hidden = cue.nextElementSibling.scrollWidth <= cue.nextElementSibling.clientWidth;
  }
}

fitToScreen();
window.addEventListener("resize", fitToScreen);
document.addEventListener("toggle", fitToScreen, true);

for (const select of all("select[data-panels]")) {
  const panels = Array.from(document.getElementById(select.dataset.panels).children);
  select.addEventListener("change", () => {
    panels.forEach((panel, index) => (panel.hidden = index !== select.selectedIndex));
    thinLabels();
  });
}

// Paper cannot be clicked open.
window.addEventListener("beforeprint", () => {
  const closed = all("details:not([open])");
  for (const details of closed) details.open = true;
  window.addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
