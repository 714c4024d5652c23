"""From a prompt that was edited by hand to the Variant that says the same."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from workbench.engine import creation
from workbench.history.frames import event_records
from workbench.models.request import messages_of
from workbench.run import Run
from workbench.store import tables
from workbench.variant import Variant


@dataclass
class Attempt:
    """What a node sent in one step: its templates if it has any, or else its messages."""

    run: Run
    node: str
    step: int
    task: str
    model: str
    templated: bool
    texts: dict[str, str]
    hints: dict[str, str]

    @staticmethod
    def last(run: Run, node: str, at: int) -> "Attempt | None":
        """The latest call of `node` (or of any node) up to step `at`."""
        history = run._history
        reach = at + (at == history.step)
        calls = history.rows(tables.calls, "id", "step", "node")
        calls = [call for call in calls if call.step <= reach and node in ("", call.node)]
        if not calls:
            return None
        call = history.rows(tables.calls, id=calls[-1].id)[0]
        prompts = event_records(history, "prompt", step=call.step, task=call.task)
        texts = {each["name"]: each["template"] for each in prompts}
        hints = {
            p["name"]: f"Template {p['name']!r}. It may use: {', '.join(p['values'])}"
            for p in prompts
        }
        for n, message in enumerate([] if prompts else messages_of(call.request)):
            if isinstance(message.get("content"), str) and message["content"]:
                texts[str(n)], hints[str(n)] = message["content"], f"The {message['role']} message"
        return Attempt(
            run, call.node, call.step, call.task, call.model, bool(prompts), texts, hints
        )

    def variant(self, texts: Mapping[str, str], model: str) -> Variant:
        overrides = self.run.variant.overrides()
        for name, new in texts.items():
            if new != self.texts[name] and self.templated:
                overrides.setdefault("prompts", {})[name] = new
            elif new != self.texts[name]:
                own = overrides.setdefault("replace", {}).setdefault(self.node, {})
                others = [words for key, words in self.texts.items() if key != name]
                own.update(swaps(self.texts[name], new, "\0".join(others)))
        if model.strip() not in ("", self.model):
            models = overrides.get("model") or {}
            if isinstance(models, str):
                models = dict.fromkeys(self.run._history.structure.nodes, models)
            overrides["model"] = {**models, self.node: model.strip()}
        return Variant(**overrides)

    def fork(self, variant: Variant) -> Run:
        """Paused before the node. Its parallel siblings keep their results."""
        outer = self.node.partition("/")[0]
        name = self.task if outer == self.node else outer
        _, task = creation.find_task(self.run._history, name, self.step)
        return self.run._forked(self.step - 1, variant, None, task)


def swaps(old: str, new: str, elsewhere: str = "") -> dict[str, str]:
    """Replacements that turn `old` into `new`. Short ones also fit other cases' prompts."""
    found = dict(_short_swaps(old, new, elsewhere))
    result = old
    for before, after in found.items():
        result = result.replace(before, after)
    return found if result == new else {old: new}


def _short_swaps(old: str, new: str, elsewhere: str) -> Iterator[tuple[str, str]]:
    a, b = (re.findall(r"[A-Za-z0-9]+\s*|.", each, re.DOTALL) for each in (old, new))
    for kind, i, j, k, m in SequenceMatcher(None, a, b).get_opcodes():
        for margin in range(len(a) + 1) if kind != "equal" else ():
            left, right = "".join(a[max(0, i - margin) : i]), "".join(a[j : j + margin])
            before = left + "".join(a[i:j]) + right
            if before.strip() and f"{old}\0{elsewhere}".count(before) == 1:
                yield before, left + "".join(b[k:m]) + right
                break
