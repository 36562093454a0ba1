// Finds genes in the page's own tables. Without it, the browser's search still finds them.
"use strict";
const MOST_ROWS = 50;
const TITLES = ["Selected", "Not selected"];
const search = document.getElementById("search");
const input = search.querySelector("input");
let tables;

function indexed(table) {
  const columns = [...table.tHead.rows[0].cells]
    .filter((cell) => ["Gene", "Identifier"].includes(cell.textContent))
    .map((cell) => cell.cellIndex);
  const genes = [...table.tBodies[0].rows].map((row) => ({
    row,
    names: columns.map((column) => row.cells[column].textContent.toLowerCase()),
  }));
  return { table, genes };
}

// Whole names come first, so that CD4 is not lost among CD40, CD44 and the like.
function matches(genes, words) {
  const whole = genes.filter(({ names }) => names.some((name) => words.includes(name)));
  const partly = genes.filter(({ names }) =>
    names.some((name) => words.some((word) => name.includes(word))),
  );
  return [...new Set([...whole, ...partly])];
}

function excerpt(table, genes, title) {
  const frame = table.parentElement.cloneNode(false);
  const copy = frame.appendChild(table.cloneNode(false));
  copy.createCaption().textContent = title;
  copy.append(table.tHead.cloneNode(true));
  copy.createTBody().append(...genes.slice(0, MOST_ROWS).map(({ row }) => row.cloneNode(true)));
  return frame;
}

function show() {
  tables ??= [...document.querySelectorAll(".genes table")].map(indexed);
  const words = input.value.toLowerCase().split(/[\s,;]+/).filter(Boolean);
  const found = tables.map(({ genes }) => matches(genes, words));
  const [selected, others = []] = found;
  const cut = found.some((genes) => genes.length > MOST_ROWS);
  search.querySelector("[role=status]").textContent = words.length
    ? `Matching genes: ${selected.length} selected, ${others.length} not selected.` +
      (cut ? ` Up to ${MOST_ROWS} of each are shown.` : "")
    : "";
  document.getElementById("found").replaceChildren(
    ...found.flatMap((genes, k) =>
      genes.length ? [excerpt(tables[k].table, genes, TITLES[k])] : [],
    ),
  );
  document.getElementById("selected").hidden = words.length > 0;
}

input.addEventListener("input", show);
search.hidden = false;
