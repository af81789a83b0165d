// Search the table of measures. A row stays if it, or its group, has every word.
const search = document.getElementById("search");
const marked = document.getElementById("marked");
function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const table of document.querySelectorAll("#all table")) {
    for (const group of table.tBodies) {
      const [heading, ...rows] = group.rows;
      for (const row of rows) {
        const text = `${heading.textContent} ${row.cells[0].textContent} ${row.dataset.names}`;
        const matches = words.every((word) => text.toLowerCase().includes(word));
        row.classList.toggle("gone", !matches || (marked.checked && !row.matches(".marked")));
      }
      const left = rows.filter((row) => !row.matches(".gone")).length;
      group.classList.toggle("gone", !left);
      shown += left;
    }
    table.classList.toggle("gone", !table.querySelector("tbody:not(.gone)"));
  }
  document.getElementById("nothing").hidden = shown > 0;
}
for (const input of [search, marked]) input?.addEventListener("input", filter);
