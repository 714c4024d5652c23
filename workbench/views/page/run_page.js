const { pieces, steps, visits } = JSON.parse(document.getElementById("data").textContent);
const slider = document.querySelector("input");
const shapes = [...document.querySelectorAll("#diagram [data-id]")];

// A step holds only what differs from the one before it.
function until(step, part) {
  const whole = {};
  for (const each of steps.slice(0, step + 1)) Object.assign(whole, each[part]);
  return whole;
}

function show(unvisited) {
  for (const card of document.querySelectorAll("[data-node]")) card.hidden = card.dataset.node !== unvisited;
  for (const [place, parts] of Object.entries(until(slider.valueAsNumber, "html"))) {
    document.getElementById(place).innerHTML = parts.map((part) => pieces[part]).join("");
  }
  const looks = until(slider.valueAsNumber, "looks");
  for (const shape of shapes) {
    const [classes, caption] = looks[shape.dataset.id] ?? ["", ""];
    shape.setAttribute("class", `${shape.classList[0]} ${classes}`);
    shape.querySelector(".caption")?.replaceChildren(caption);
  }
  const [frame, next] = [document.getElementById("diagram"), document.querySelector("#diagram .next")];
  if (next) frame.scrollBy(0, next.getBoundingClientRect().y - frame.getBoundingClientRect().y - frame.clientHeight / 2);
}

// Goes to the latest step so far in which a node ran, or left for `goal`, or else to the first.
function visit(node, goal) {
  const all = Object.hasOwn(visits, node) ? visits[node] : [];
  const found = all.filter(([, goals]) => !goal || goals.includes(goal)).map(([step]) => step);
  if (goal && !found.length) return;
  slider.value = found.findLast((step) => step <= slider.valueAsNumber) ?? found[0] ?? slider.value;
  show(node);
  for (const fold of document.querySelectorAll("#story .card > details")) fold.open = !goal;
  document.querySelector("[data-node]:not([hidden]), #story").scrollIntoView({ block: "nearest" });
}

slider.addEventListener("input", show);
document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-act]");
  if (target?.dataset.act === "markdown") target.classList.toggle("current");
  if (target?.dataset.act === "select") visit(target.dataset.arg);
  if (target?.dataset.act === "route") visit(...JSON.parse(target.dataset.arg));
  if (target?.dataset.act === "go") {
    slider.value = target.dataset.arg;
    show();
  }
});
show();
