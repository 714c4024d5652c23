const { pieces, steps } = JSON.parse(document.getElementById("data").textContent);
const slider = document.querySelector("input");
const shapes = [...document.querySelectorAll("#diagram [data-id]")];

// A step holds only what differs from the one before it.
function until(step, part) {
  const whole = {};
  for (const each of steps.slice(0, step + 1)) Object.assign(whole, each[part]);
  return whole;
}

function show() {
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

slider.addEventListener("input", show);
document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-act]");
  if (target?.dataset.act === "markdown") target.classList.toggle("current");
  if (target?.dataset.act === "go") {
    slider.value = target.dataset.arg;
    show();
  }
});
show();
