// Sorting, tooltips and heat maps. All text is formatted before it gets here, and is only ever set as textContent.
"use strict";

const tip = document.getElementById("tip");

function showTip(text, event) {
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const gap = 14;
  const left = Math.min(event.clientX + gap, document.documentElement.clientWidth - tip.offsetWidth - 4);
  const fitsBelow = event.clientY + gap + tip.offsetHeight < window.innerHeight;
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${fitsBelow ? event.clientY + gap : event.clientY - gap - tip.offsetHeight}px`;
}

// Numbers sort largest first and text from A; a second click reverses. Empty cells always go last.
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
}

// `map.cells` holds, row by row, an index into `map.values`; each value is a colour and a text. 0 is an empty cell.
function drawMap(canvas, map) {
  const [columns, rows] = [map.columns.length, map.rows.length];
  const [width, height] = [Math.ceil(1024 / columns), Math.ceil(1024 / rows)];
  canvas.width = columns * width;
  canvas.height = rows * height;
  const gap = (cells, size) => (cells > 32 ? 0 : Math.min(4, size / 10));
  const [gapX, gapY] = [gap(columns, width), gap(rows, height)];
  const context = canvas.getContext("2d");
  map.cells.forEach((value, index) => {
    if (value === 0) return;
    const [x, y] = [(index % columns) * width, Math.floor(index / columns) * height];
    context.fillStyle = map.values[value][0];
    context.fillRect(x + gapX / 2, y + gapY / 2, width - gapX, height - gapY);
  });
}

function describeCell(canvas, map, event) {
  const box = canvas.getBoundingClientRect();
  const cell = (offset, size, count) => Math.max(0, Math.min(count - 1, Math.floor((offset / size) * count)));
  const column = cell(event.clientX - box.left, box.width, map.columns.length);
  const row = cell(event.clientY - box.top, box.height, map.rows.length);
  const value = map.values[map.cells[row * map.columns.length + column]];
  return `${map.rows[row]}${map.columns[column]}\n${value[1]}`;
}

const maps = new Map();
for (const canvas of document.querySelectorAll("canvas[data-map]")) {
  maps.set(canvas, JSON.parse(canvas.dataset.map));
  drawMap(canvas, maps.get(canvas));
}

for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, (event) => {
    const map = maps.get(event.target);
    showTip(map ? describeCell(event.target, map, event) : event.target.closest?.("[data-tip]")?.dataset.tip, event);
  });
}
document.addEventListener("scroll", () => (tip.hidden = true), true);
document.documentElement.addEventListener("pointerleave", () => (tip.hidden = true));

for (const heading of document.querySelectorAll("thead th:has(button)")) {
  heading.addEventListener("click", () => sortBy(heading));
}

for (const select of document.querySelectorAll("select[data-panels]")) {
  const panels = Array.from(document.getElementById(select.dataset.panels).children);
  select.addEventListener("change", () => {
    panels.forEach((panel, index) => (panel.hidden = index !== select.selectedIndex));
  });
}

// Paper cannot be clicked open.
window.addEventListener("beforeprint", () => {
  const closed = Array.from(document.querySelectorAll("details:not([open])"));
  for (const details of closed) details.open = true;
  window.addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
