// An exported experiment has no kernel, so its filters and its Markdown switch work here.
const filters = JSON.parse(document.getElementById("filters").textContent);

function choose(key) {
  const { title, cases } = filters[key];
  const chosen = new Set(cases);
  for (const card of document.querySelectorAll("[data-case]")) {
    card.hidden = !chosen.has(Number(card.dataset.case));
  }
  for (const chip of document.querySelectorAll(".chip[data-act=filter]")) {
    chip.classList.toggle("current", chip.dataset.arg === key);
  }
  document.getElementById("chosen").textContent = `${title}: ${cases.length}`;
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.act === "markdown") {
    target.classList.toggle("current");
  } else if (target.dataset.act === "filter") {
    history.pushState(target.dataset.arg, ""); // so that Back returns to where the click was
    choose(target.dataset.arg);
    document.getElementById("cases").scrollIntoView();
  }
});
window.addEventListener("popstate", ({ state }) => choose(state ?? "all"));
choose("all");
