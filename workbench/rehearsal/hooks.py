"""All that rehearsals patch in the process. Outside a run, each patch passes its call on."""

from functools import cache

from workbench.rehearsal import hold, model_hooks, threads, tool_hooks


@cache
def install() -> None:
    hold.install()
    threads.install()
    tool_hooks.install()
    model_hooks.install()
