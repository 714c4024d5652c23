const { pieces, steps } = JSON.parse(document.getElementById("data").textContent);
const slider = document.querySelector("input");

function show() {
  for (const [place, parts] of Object.entries(steps[slider.value])) {
    document.getElementById(place).innerHTML = parts.map((part) => pieces[part]).join("");
  }
}

slider.addEventListener("input", show);
document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-act=go]");
  if (target) {
    slider.value = target.dataset.arg;
    show();
  }
});
show();
