"""Named prompts, which a Variant can replace."""

from functools import lru_cache
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from workbench.errors import WorkbenchError
from workbench.models.scope import CURRENT, record
from workbench.store.events import PromptEvent
from workbench.variant.application import APPLIED
from workbench.variant.record import Variant

JINJA = ImmutableSandboxedEnvironment(
    undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def prompt(name: str, default: str, /, **values: Any) -> str:
    """Fill in a Jinja template: `default`, unless the run's Variant has a prompt called `name`.

    >>> prompt("write", "Three sentences on {{ topic }}.", topic="coal")
    'Three sentences on coal.'
    """
    template = default
    for variant in _variants():
        template = variant.prompts.get(name, template)
    record(PromptEvent(name=name, template=template, values=sorted(values)))
    try:
        return compiled(template).render(values)
    except jinja2.TemplateSyntaxError as error:
        raise WorkbenchError(
            f"The prompt {name!r} has a mistake in line {error.lineno}: {error.message}"
        ) from None
    except jinja2.TemplateError as error:
        raise WorkbenchError(
            f"The prompt {name!r} cannot be filled in: {error.message}. It may use: "
            f"{', '.join(values) or 'nothing'}."
        ) from None


def tool_description(name: str, default: str) -> str:
    """For a prompt that lists its tools as text, where the transport cannot find them."""
    scope = CURRENT.get()
    if scope and name in scope.run.variant.tools and ("tools", name) not in scope.used:
        scope.used.append(("tools", name))
    description = default
    for variant in _variants():
        description = variant.tools.get(name, description)
    return description


def _variants() -> list[Variant]:
    """Those in force. The last wins."""
    scope = CURRENT.get()
    return [*(each.variant for each in APPLIED.get()), *([scope.run.variant] if scope else [])]


@lru_cache(maxsize=256)
def compiled(template: str) -> jinja2.Template:
    return JINJA.from_string(template)
