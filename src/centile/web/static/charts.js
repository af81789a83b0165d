// Redraw the chart as the choices change, and keep the list and the brain in step.
const form = document.getElementById("explore");
const chart = document.getElementById("chart");
const regions = document.getElementById("regions");
let [drawing, stale] = [false, false];

function mark() {
  const used = JSON.parse(chart.firstElementChild.dataset.covariates);
  for (const field of all("[data-covariate]")) field.classList.toggle("idle", !used.includes(field.dataset.covariate));
  const shapes = all("[data-measure]");
  for (const shape of shapes) shape.classList.toggle("chosen", shape.dataset.measure === regions.value);
  const maps = all(".chosen").map((shape) => shape.closest("[data-map]"));
  if (maps.length && maps.every((map) => map.hidden)) document.getElementById("map").value = maps[0].dataset.map;
  showWhatApplies();
}

// One request at a time, and then one more for whatever changed meanwhile.
async function draw() {
  stale = drawing;
  if (drawing) return;
  drawing = chart.ariaBusy = true;
  const query = `?${new URLSearchParams(new FormData(form))}`;
  history.replaceState(null, "", query);
  try {
    chart.innerHTML = await (await ask(`${form.dataset.chart}&${query.slice(1)}`)).text();
    complain("");
    mark();
  } catch (error) {
    complain(error.message);
  }
  drawing = chart.ariaBusy = false;
  if (stale) draw();
}

function showValues() {
  for (const slider of all("[type=range]")) {
    slider.parentNode.querySelector("output").value = slider.valueAsNumber.toLocaleString("en");
  }
}

form.addEventListener("input", ({ target }) => {
  showValues();
  if (target.name) return draw();
  // A search goes to its first match, since arrow keys cannot leave a hidden choice.
  const first = regions.querySelector("option:not([hidden])");
  if (first && regions.selectedOptions[0]?.hidden) {
    first.selected = true;
    draw();
  }
});
document.addEventListener("click", ({ target }) => {
  if (!target.dataset?.measure) return;
  const search = form.querySelector("[type=search]");
  search.value = "";
  search.dispatchEvent(new Event("input"));
  regions.value = target.dataset.measure;
  draw();
});
showValues();
mark();
