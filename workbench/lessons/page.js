const { pieces, lists, boards, looks } = JSON.parse(document.getElementById("data").textContent);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const [slider] = all("input");
const [frame] = all(".wb-diagram");
const end = document.getElementById("end");
const sections = all("[data-step]");

// A step holds only what differs from the one before it.
function until(step, changes) {
  return Object.assign({}, ...Object.entries(changes).flatMap(([at, each]) => (at <= step ? [each] : [])));
}

function listed(list) {
  const versions = [];
  for (let at = list; at !== null; at = lists[at][0]) versions.push(lists[at]);
  const items = [];
  for (const [, kept, added] of versions.reverse()) {
    items.length = kept;
    for (const piece of added) items.push(pieces[piece]);
  }
  return items.join("");
}

function fillTexts(within) {
  for (const text of all("[data-piece]:empty", within)) text.innerHTML = pieces[text.dataset.piece];
}

// Code, a prompt or a state is put together when its fold opens.
function fillFold(fold) {
  const box = fold.querySelector(":scope > :is([data-list], [data-board]):empty");
  if (!box) return;
  if (box.dataset.list) box.innerHTML = listed(Number(box.dataset.list));
  else {
    const table = box.appendChild(document.createElement("table"));
    table.className = "pairs";
    for (const [name, list] of Object.entries(until(Number(box.dataset.board), boards))) {
      if (list === null) continue;
      const row = table.insertRow();
      row.appendChild(document.createElement("th")).textContent = name;
      row.insertCell().innerHTML = listed(list);
    }
  }
  fillTexts(box);
}

// The diagram is as it was when the step began, so it does not tell where the run goes next.
function paint(step) {
  slider.value = step;
  const isEnd = step === Number(slider.max);
  const now = until(step - 1, looks);
  document.getElementById("place").textContent = isEnd ? "Click a node or an edge." : `Step ${step} of ${slider.max - 1}`;
  for (const shape of all("[data-id]", frame)) {
    const [classes, caption] = now[shape.dataset.id] ?? ["", ""];
    shape.setAttribute("class", `${shape.classList[0]} ${classes}`);
    shape.querySelector(".caption")?.replaceChildren(caption === "next" && !isEnd ? "this step" : caption);
  }
  const next = frame.querySelector(".next");
  if (next) frame.scrollBy(0, next.getBoundingClientRect().y - frame.getBoundingClientRect().y - frame.clientHeight / 2);
}

let chosenAt = null; // where a click or the slider left the page

function go(target) {
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  target.scrollIntoView();
  chosenAt = scrollY;
  paint(Number(target.closest("[data-step]")?.dataset.step ?? slider.max));
}

const goToStep = (step) => go(sections.find((each) => each.dataset.step >= step) ?? end);

// A node leads to its first visit, and an edge to the first visit that took it.
function visit(node, goal) {
  const fits = ({ dataset }) => dataset.node === node && (!goal || JSON.parse(dataset.goals ?? "[]").includes(goal));
  const found = all("[data-node]").find(fits);
  if (!found) return;
  const folds = all(":scope > details", found);
  for (const fold of goal ? folds.slice(-1) : folds.slice(0, 1)) fold.open = true;
  go(found);
}

addEventListener("scroll", () => {
  if (scrollY === chosenAt) return;
  const isRead = (each) => !each.closest("details:not([open])") && each.getBoundingClientRect().top < innerHeight / 3;
  const step = Number([...sections, end].findLast(isRead)?.dataset.step ?? slider.max);
  if (step !== slider.valueAsNumber) paint(step);
});
slider.addEventListener("input", () => goToStep(slider.valueAsNumber));
document.addEventListener("toggle", (event) => fillFold(event.target), true);
document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-act]");
  if (target?.dataset.act === "markdown") target.classList.toggle("current");
  if (target?.dataset.act === "select") visit(target.dataset.arg);
  if (target?.dataset.act === "route") visit(...JSON.parse(target.dataset.arg));
  if (target?.dataset.act === "go") goToStep(Number(target.dataset.arg));
});
fillTexts(document);
paint(Number(slider.max));
