// Shows HTML made in Python, and sends back clicks on anything that has data-act.
function render({ model, el }) {
  el.classList.add("wb", "mathjax_ignore");
  const key = (node) => `${node.dataset.act} ${node.dataset.arg}`;
  const title = (fold) => `${fold.parentElement.textContent.slice(0, 30)} ${fold.firstChild.textContent}`;
  let followed; // the next node, which a large diagram scrolls to

  function follow() {
    const next = el.querySelector(".next");
    if (!next || !el.clientWidth || key(next) === followed) return;
    followed = key(next);
    const [node, frame] = [next, el].map((each) => each.getBoundingClientRect());
    el.scrollBy(node.x - frame.x - (frame.width - node.width) / 2, node.y - frame.y - frame.height / 2);
  }

  function paint() {
    const open = new Set([...el.querySelectorAll("details[open]")].map(title));
    const focused = el.contains(document.activeElement) && key(document.activeElement);
    el.innerHTML = model.get("html");
    el.querySelectorAll("details").forEach((fold) => (fold.open = open.has(title(fold))));
    follow();
    if (focused) [...el.querySelectorAll("[data-act]")].find((node) => key(node) === focused)?.focus();
  }

  function act(event) {
    const target = event.target.closest("[data-act]");
    if (target) model.send({ act: target.dataset.act, arg: target.dataset.arg });
  }

  el.addEventListener("click", act);
  el.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.stopPropagation(); // or the notebook takes the key
    if (event.target instanceof SVGElement) {
      event.preventDefault();
      act(event);
    }
  });
  el.dataset.lmSuppressShortcuts = "true";
  new ResizeObserver(follow).observe(el);
  model.on("change:html", paint);
  paint();
}

export default { render };
