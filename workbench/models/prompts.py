"""Named prompts, which a Variant can replace."""

from functools import lru_cache
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from workbench.errors import WorkbenchError
from workbench.models.scope import CURRENT, record

JINJA = ImmutableSandboxedEnvironment(
    undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def prompt(name: str, default: str, /, **values: Any) -> str:
    """Fill in a Jinja template: `default`, unless the run's Variant has a prompt called `name`.

    >>> prompt("write", "Three sentences on {{ topic }}.", topic="coal")
    'Three sentences on coal.'
    """
    scope = CURRENT.get()
    template = scope.variant.prompts.get(name, default) if scope else default
    record("prompt", name=name, template=template, values=sorted(values))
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


@lru_cache(maxsize=256)
def compiled(template: str) -> jinja2.Template:
    return JINJA.from_string(template)
