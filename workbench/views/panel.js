// Shows HTML made in Python, and sends back clicks on anything that has data-act.
function render({ model, el }) {
  el.classList.add("wb", "mathjax_ignore");
  const key = (node) => `${node.dataset.act} ${node.dataset.arg}`;
  const title = (fold) => `${fold.parentElement.textContent.slice(0, 120)} ${fold.firstChild.textContent}`;
  const nodes = () => [...el.querySelectorAll("svg [data-act]")];
  let followed; // the next node, which a large diagram scrolls to

  function follow() {
    const next = el.querySelector(".next");
    if (!next || !el.clientWidth || key(next) === followed) return;
    followed = key(next);
    const [node, frame] = [next, el].map((each) => each.getBoundingClientRect());
    el.scrollBy(node.x - frame.x - (frame.width - node.width) / 2, node.y - frame.y - frame.height / 2);
  }

  // A form opens at the top of its pane, takes the focus, and answers to the notebook's keys.
  function enter(form) {
    form.closest(".wb-pane").scrollTop = 0;
    form.querySelector("textarea, input")?.focus();
    form.addEventListener("keydown", (event) => {
      const name = event.key === "Escape" ? "Cancel" : event.key === "Enter" && event.shiftKey && "Apply";
      if (!name) return;
      event.preventDefault();
      event.stopPropagation();
      event.target.blur(); // sends a number that is being typed
      [...form.querySelectorAll("button")].find((each) => each.textContent.trim() === name).click();
    }, { capture: true }); // A text area keeps its keys to itself.
    form.dataset.lmSuppressShortcuts = "true";
  }

  function paint() {
    const open = new Set([...el.querySelectorAll("details[open]")].map(title));
    const was = el.contains(document.activeElement) && document.activeElement;
    el.innerHTML = model.get("html");
    el.querySelectorAll("details").forEach((fold) => (fold.open = open.has(title(fold))));
    follow();
    const all = [...el.querySelectorAll("[data-act]")];
    const alike = (node) => node.dataset.act === was.dataset.act && node.textContent === was.textContent;
    if (was) (all.find((node) => key(node) === key(was)) ?? all.find(alike))?.focus();
    nodes().slice(1).forEach((node) => node.setAttribute("tabindex", "-1"));
  }

  function act(event) {
    const target = event.target.closest("[data-act]");
    if (!target) return;
    model.send({ act: target.dataset.act, arg: target.dataset.arg });
    if (target.dataset.act === "origin") el.closest(".wb-pane").scrollTop = 0;
  }

  el.addEventListener("click", act);
  el.addEventListener("keydown", (event) => {
    const move = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    const onNode = event.target instanceof SVGElement; // The diagram is one tab stop, with arrows.
    if (event.key !== "Enter" && event.key !== " " && !(move && onNode)) return;
    event.stopPropagation(); // or the notebook takes the key
    if (!onNode) return;
    event.preventDefault();
    if (move) nodes().at((nodes().indexOf(event.target) + move) % nodes().length).focus();
    else act(event);
  });
  if (model.get("html").includes('class="form-title"')) {
    const ready = setInterval(() => {
      const form = el.closest(".wb-form");
      if (!form?.isConnected || !form.querySelector(".mod-primary")) return;
      clearInterval(ready);
      enter(form);
    }, 20);
    setTimeout(() => clearInterval(ready), 10000);
  }
  el.dataset.lmSuppressShortcuts = "true";
  new ResizeObserver(follow).observe(el);
  model.on("change:html", paint);
  paint();
}

export default { render };
