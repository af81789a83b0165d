// What every page shares: conditional fields, search, sorting, progress, reports and uploads.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function complain(text) {
  const line = document.getElementById("trouble");
  line.textContent = text;
  line.hidden = !text;
  if (text) line.scrollIntoView({ block: "nearest" });
}

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("centile does not answer. If it has been stopped, start it again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// The cookie has taken the token's place, which then need not stay in the history.
if (new URLSearchParams(location.search).has("token")) history.replaceState(null, "", location.pathname);
addEventListener("pageshow", (event) => event.persisted && location.reload());

function showWhatApplies() {
  for (const part of all("[data-when]")) {
    const name = part.dataset.when;
    const control = document.querySelector(`select[name=${name}], input[name=${name}]:checked`);
    part.hidden = part.disabled = !JSON.parse(part.dataset.is).includes(control?.value);
  }
  for (const boxes of all("[data-some]").map((group) => all("input", group))) {
    boxes[0].setCustomValidity(boxes.some((box) => box.checked) ? "" : "Tick the healthy people.");
  }
}
showWhatApplies();
document.addEventListener("change", ({ target }) => {
  showWhatApplies();
  if (target.closest("#answers")) for (const button of all("[data-once-changed]")) button.hidden = false;
  // Values that are right as they are need no conversion that was only suggested.
  if (target.name === "guards" && target.checked) for (const unit of all("[data-likely]")) unit.value = "";
  const address = target.closest("[data-save]")?.dataset.save;
  const body = new URLSearchParams({ [target.name]: target.value });
  if (address) ask(address, { method: "POST", body }).catch((error) => complain(error.message));
});
// The second press of a double click would come from a page that the first has outdated.
let sentAt = 0;
document.addEventListener("submit", (event) => (Date.now() - sentAt < 3000 ? event.preventDefault() : (sentAt = Date.now())));
// A field that is folded away could not say what it lacks.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);

for (const search of all("[data-search]")) {
  const items = all(search.dataset.search);
  search.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const item of items) item.hidden = !words.every((word) => item.textContent.toLowerCase().includes(word));
    for (const group of new Set(items.map((item) => item.closest("details, optgroup")).filter(Boolean))) {
      group.hidden = !group.querySelector("tbody tr:not([hidden]), option:not([hidden])");
      group.open ||= Boolean(search.value);
    }
    search.closest(".card").querySelector(".nothing").hidden = items.some((item) => !item.hidden);
  });
}

for (const header of all(".sortable thead th")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = new Intl.Collator(undefined, { numeric: true });
    const key = ({ cells }) => cells[header.cellIndex].dataset.value ?? cells[header.cellIndex].textContent.trim();
    const compare = (a, b) => (!a || !b ? !a - !b : sign * (a - b || order.compare(a, b)));
    body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b))));
  });
}

async function follow(box) {
  const bar = box.querySelector("progress");
  for (;;) {
    const { ended, label, done, total } = await (await ask(box.dataset.progress)).json();
    if (ended) return;
    if (label) box.querySelector("p").textContent = `${label}…`;
    if (total > 1 && done < total) Object.assign(bar, { max: total, value: done });
    else bar.removeAttribute("value");
  }
}
for (const box of all("[data-progress]")) {
  // A reload must not overtake a link or button that has just been pressed.
  let notBefore = 0;
  addEventListener("beforeunload", () => (notBefore = Date.now() + 5000));
  const soon = (act) => setTimeout(act, Math.max(0, notBefore - Date.now()));
  follow(box).then(() => soon(() => location.reload()), (error) => soon(() => complain(error.message)));
}

// A report takes its full height, so that the page has one scroll bar.
for (const frame of all("iframe")) {
  const fit = () => {
    const page = frame.contentDocument.documentElement;
    new ResizeObserver(() => (frame.style.height = `${page.offsetHeight + 2}px`)).observe(page);
  };
  frame.addEventListener("load", fit);
  if (frame.contentDocument?.body) fit();
  document.querySelector("[data-print]").addEventListener("click", () => frame.contentWindow.print());
}

// Pairs of a path and a file, from a dropped file or folder. Images are never even opened.
async function filesIn(entry, isWanted) {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) return isWanted(path) ? [[path, await new Promise((got, failed) => entry.file(got, failed))]] : [];
  const reader = entry.createReader();
  const found = [];
  for (let some; (some = await new Promise((got, failed) => reader.readEntries(got, failed))).length; ) {
    found.push(...(await Promise.all(some.map((each) => filesIn(each, isWanted)))).flat());
  }
  return found;
}

for (const zone of all("[data-upload]")) {
  const { upload, then, wanted, bytes, files, limit } = zone.dataset;
  const pattern = new RegExp(wanted, "i");
  const isWanted = (path) => !path.includes("/") || pattern.test(path);
  const status = zone.querySelector(".status");

  async function send(makeBody) {
    const buttons = all(".bar button");
    for (const button of buttons) button.disabled = true;
    Object.assign(status, { className: "status", textContent: "Reading…" });
    try {
      const body = await makeBody();
      zone.querySelector(".files").innerHTML = await (await ask(upload, { method: "POST", body })).text();
      status.textContent = "";
      for (const line of all("main > .problem")) line.hidden = true;
      if (then) document.getElementById(then).submit();
    } catch (error) {
      Object.assign(status, { className: "status problem", textContent: error.message });
    }
    for (const button of buttons) button.disabled = false;
  }

  function bodyOf(pairs) {
    if (!pairs.length) throw new Error("There are no tables or stats files in that.");
    const size = pairs.reduce((sum, [, file]) => sum + file.size, 0);
    if (size > bytes || pairs.length > files) throw new Error(`That is too much. The limit is ${limit}.`);
    const body = new FormData();
    for (const [path, file] of pairs) body.append("files", file, path);
    return body;
  }

  zone.addEventListener("change", ({ target }) => {
    const pairs = [...target.files].map((file) => [file.webkitRelativePath || file.name, file]);
    send(() => bodyOf(pairs.filter(([path]) => isWanted(path)))).then(() => (target.value = ""));
  });
  zone.addEventListener("click", ({ target }) => {
    if (!("remove" in target.dataset)) return;
    send(() => new URLSearchParams({ remove: target.dataset.remove })).then(() => zone.querySelector("input").focus());
  });
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", ({ dataTransfer }) => {
    zone.classList.remove("over");
    const items = [...dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry ? filesIn(entry, isWanted) : [[file.name, file]];
    });
    send(async () => bodyOf((await Promise.all(found)).flat()));
  });
}
// A file that misses its place would otherwise replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
