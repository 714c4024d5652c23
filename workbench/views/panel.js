// Shows HTML made in Python, and sends back clicks on anything that has data-act.
// Each Panel loads this module anew, so these are shared by the views of one Panel alone.
const typed = {}; // by the name of the input
let views = 0;
let dead = false; // its kernel has gone

const ONCE = "button:is(.once, .plain, .primary):not([data-act=step])";
const all = (root, selector) => [...root.querySelectorAll(selector)];
const key = (node) => node.name || `${node.dataset.act ?? node.dataset.choose} ${node.dataset.arg}`;
const title = (fold) => `${fold.parentElement.textContent.slice(0, 120)} ${fold.firstChild.textContent}`;
const centre = (target, frame) => {
  const [inner, outer] = [target, frame].map((each) => each.getBoundingClientRect());
  frame.scrollBy(
    inner.x - outer.x - (outer.width - inner.width) / 2,
    inner.y - outer.y - (outer.height - inner.height) / 2,
  );
};

// A diagram that is too large to read whole gets a small map of all of it, which scrolls it.
function overview(frame) {
  const [picture, map] = [frame.querySelector("svg"), frame.nextElementSibling];
  // Against the whole picture, since the map takes some of the frame's width.
  const fits = frame.scrollHeight <= frame.clientHeight + 2 && frame.scrollWidth <= frame.parentElement.clientWidth + 2;
  map.replaceChildren();
  if (!picture || fits) return;
  const [copy, window] = [picture.cloneNode(true), document.createElement("div")];
  copy.removeAttribute("style");
  all(copy, "text").forEach((text) => text.remove());
  all(copy, "[data-act]").forEach((node) => ["data-act", "data-arg", "tabindex", "role"].forEach((name) => node.removeAttribute(name)));
  map.append(copy, window);
  frame.onscroll = () => {
    const share = (part, whole) => `${(100 * part) / whole}%`;
    Object.assign(window.style, {
      left: share(frame.scrollLeft, frame.scrollWidth),
      width: share(frame.clientWidth, frame.scrollWidth),
      top: share(frame.scrollTop, frame.scrollHeight),
      height: share(frame.clientHeight, frame.scrollHeight),
    });
  };
  frame.onscroll();
  map.onpointerdown = map.onpointermove = (event) => {
    if (!event.buttons) return;
    const box = map.getBoundingClientRect();
    frame.scrollTo(
      ((event.clientX - box.x) / box.width) * frame.scrollWidth - frame.clientWidth / 2,
      ((event.clientY - box.y) / box.height) * frame.scrollHeight - frame.clientHeight / 2,
    );
  };
}

// The clipboard's own interface is missing on a page that is served without TLS.
async function copy(button) {
  const words = JSON.parse(button.dataset.copy);
  if (navigator.clipboard) await navigator.clipboard.writeText(words);
  else {
    const give = (event) => [event.clipboardData.setData("text/plain", words), event.preventDefault()];
    document.addEventListener("copy", give, { once: true });
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function render({ model, el }) {
  el.classList.add("wb", "mathjax_ignore");
  el.dataset.lmSuppressShortcuts = "true";
  const send = (act, arg = "") => model.send({ act, arg, typed });
  const nodes = () => all(el, "svg [data-act=select]");
  const rules = document.head.appendChild(document.createElement("style"));
  const watched = new Set(); // slots
  const revealed = new Set();
  let followed, typing;
  let atNewest = true; // of a chat, until the user scrolls up

  function follow() {
    const frame = el.querySelector(".wb-diagram");
    if (!frame?.clientWidth) return;
    const node = frame.querySelector(".selected") ?? frame.querySelector(".marked, .suspected, .corrected") ?? frame.querySelector(".next");
    overview(frame);
    if (node && key(node) !== followed) centre(node, frame);
    followed = node && key(node);
    const chip = el.querySelector(".timeline .current");
    if (chip) centre(chip, chip.parentElement);
  }

  // What has just opened, such as a form or a field's history, is brought into sight.
  function reveal(part) {
    const opened = all(part, "[data-reveal]").find((each) => !revealed.has(each.dataset.reveal));
    all(part, "[data-reveal]").forEach((each) => revealed.add(each.dataset.reveal));
    if (!opened) return;
    const pane = opened.closest(".wb-pane");
    pane.scrollBy(0, opened.getBoundingClientRect().y - pane.getBoundingClientRect().y - 8);
    // A question may come while the user types elsewhere, so only an editor takes the focus.
    if (opened.dataset.typing) (opened.querySelector("textarea") ?? opened.querySelector("select"))?.focus({ preventScroll: true });
  }

  // A chat stays at its newest message.
  function keepAtNewest() {
    const pane = el.querySelector(".wb-pane:has(.wb-chat)");
    if (!pane) atNewest = true;
    else if (atNewest) pane.scrollTo(0, pane.scrollHeight);
  }

  function paint(part, html) {
    const open = new Set(all(part, "details[open]").map(title));
    const was = part.contains(document.activeElement) && document.activeElement;
    part.innerHTML = html;
    all(part, "details").forEach((fold) => (fold.open = open.has(title(fold))));
    all(part, "[name]").forEach((input) => (input.value = typed[input.name] ?? input.value));
    all(part, "[data-slot]").forEach((slot) => fill(slot.dataset.slot));
    if (was) {
      const targets = all(part, "[data-act], [data-choose], [name]");
      const alike = (node) => node.dataset.act === was.dataset.act && node.textContent === was.textContent;
      const now = targets.find((node) => key(node) === key(was)) ?? targets.find(alike);
      (now ?? part.querySelector("button[data-key]"))?.focus({ preventScroll: true }); // or the notebook takes the next key
      if (was.name) now?.setSelectionRange?.(was.selectionStart, was.selectionEnd);
    }
    if (!kernel) all(part, "[data-interrupt]").forEach((button) => button.remove());
    keepAtNewest();
    reveal(part);
    if (part.querySelector("svg, .timeline")) follow();
    nodes().slice(1).forEach((node) => node.setAttribute("tabindex", "-1"));
  }

  function fill(name) {
    if (!watched.has(name)) model.on(`change:slot_${name}`, () => fill(name));
    watched.add(name);
    const slot = el.querySelector(`[data-slot=${name}]`);
    if (slot) paint(slot, model.get(`slot_${name}`));
  }

  function act(event) {
    if (event.target.matches("[data-copy]")) return copy(event.target);
    if (event.target.matches("[data-interrupt]")) return kernel.interrupt();
    const target = event.target.closest("[data-act]");
    if (!target || target.ariaDisabled === "true" || dead) return;
    if (event.detail > 1 && target.matches(ONCE)) return; // the rest of a double click
    if (target.dataset.act === "send") atNewest = true;
    clearTimeout(typing);
    send(target.dataset.act, target.dataset.arg);
    const turnsPage = ["tab", "select", "route"].includes(target.dataset.act) && target.dataset.arg !== "Chat";
    if (turnsPage) el.querySelector(".wb-pane")?.scrollTo(0, 0);
  }

  el.addEventListener("click", act);
  el.addEventListener("load", keepAtNewest, true); // of an image
  const onScroll = ({ target }) => {
    if (!target.matches?.(".wb-pane:has(.wb-chat)")) return;
    atNewest = target.scrollHeight - target.scrollTop - target.clientHeight < 40;
  };
  el.addEventListener("scroll", onScroll, true);
  el.addEventListener("input", ({ target }) => {
    if (target.dataset.choose) return send(target.dataset.choose, target.value);
    if (!target.name) return;
    typed[target.name] = target.value;
    const check = target.closest("[data-typing]")?.dataset.typing;
    clearTimeout(typing);
    if (check) typing = setTimeout(() => send(check), 150);
  });
  el.addEventListener("keydown", (event) => {
    if (event.repeat && event.target.matches(ONCE)) return event.preventDefault();
    const role = event.key === "Escape" ? "cancel" : event.key === "Enter" && event.shiftKey && "primary";
    const inForm = role && event.target.closest(".wb-form")?.querySelector(`button.${role}`);
    const inChat = event.key === "Enter" && !event.shiftKey && event.target.closest(".wb-composer")?.querySelector("button");
    const isBare = !(event.target.name || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.shiftKey);
    const byKey = isBare && all(el, "button[data-key]").find((each) => each.dataset.key === event.key);
    const pressed = !event.isComposing && (inForm || inChat || byKey);
    const move = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    const onNode = event.target instanceof SVGElement; // The diagram is one tab stop, with arrows.
    const presses = event.key === "Enter" || event.key === " ";
    if (pressed || presses || (move && onNode)) event.stopPropagation(); // or the notebook takes the key
    if (pressed) pressed.click();
    else if (onNode && move) nodes().at((nodes().indexOf(event.target) + move) % nodes().length).focus();
    else if (onNode && presses) act(event);
    else return;
    event.preventDefault();
  });

  // The comm stops being live at a restart. A crash or a shutdown shows only in the kernel's status.
  const kernel = model.widget_manager?.kernel;
  function die() {
    dead = true;
    (el.closest(".wb-frame") ?? el).classList.add("wb-disconnected");
  }
  const onStatus = (_, status) => ["autorestarting", "dead"].includes(status) && die();
  model.on("comm_live_update", die);
  kernel?.statusChanged?.connect(onStatus);
  kernel?.disposed?.connect(die);

  const resized = new ResizeObserver(() => [follow(), keepAtNewest()]);
  const show = () => paint(el, model.get("html"));
  const restyle = () => (rules.textContent = model.get("rules"));
  model.on("change:html", show);
  model.on("change:rules", restyle);
  show();
  restyle();
  resized.observe(el.querySelector(".wb-left") ?? el);
  views += 1;
  if (dead) die();
  else model.send({ act: "(shown)" });

  return () => {
    resized.disconnect();
    kernel?.statusChanged?.disconnect(onStatus);
    kernel?.disposed?.disconnect(die);
    rules.remove();
    views -= 1;
    // A cell that is moved loses its view, and gets another at once.
    setTimeout(() => views || dead || model.send({ act: "(gone)" }), 1000);
  };
}

export default { render };
