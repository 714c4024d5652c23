"""What is public: names, arguments, frame columns, flags and routes."""

import inspect
import tempfile
from collections.abc import Iterator
from importlib import import_module

import pandas as pd
import typer

import workbench as wb
from tests.support.graphs import chain
from workbench.blame.search import Blame
from workbench.cli import app
from workbench.history.frames import frame
from workbench.improve.search import CANDIDATES, Improvement
from workbench.service import Monitor, api
from workbench.service.intake import Intake

MODULES = ["workbench", *(f"workbench.{n}" for n in ("pipelines", "agents", "service", "testing"))]
RETURNED = ["workbench.views.diagram:Diagram", "workbench.experiments.results.gate:Gate"]
RETURNED += ["workbench.blame.search:Blame", "workbench.improve.search:Improvement"]


def _members(name: str, thing: object) -> Iterator[tuple[str, object]]:
    yield name, thing
    if inspect.ismodule(thing):
        for each in thing.__all__:
            yield from _members(f"{name}.{each}", getattr(thing, each))
    elif inspect.isclass(thing):
        for each, member in vars(thing).items():
            method = inspect.isfunction(member) and member.__name__ == each
            if each[0] != "_" and (method or isinstance(member, property)):
                yield f"{name}.{each}", member


def names() -> dict[str, object]:
    found = [pair for name in MODULES for pair in _members(name, import_module(name))]
    for module, _, name in (each.partition(":") for each in RETURNED):
        found += _members(name, getattr(import_module(module), name))
    return dict(found)


def parameters(thing: object) -> list[inspect.Parameter]:
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return []
    if thing in (wb.Run, wb.Experiment, Blame, Improvement):  # A Bench makes these.
        return []
    if thing is wb.Variant:
        kind = inspect.Parameter.KEYWORD_ONLY
        return [
            inspect.Parameter(n, kind, default=f.default) for n, f in thing.model_fields.items()
        ]
    listed = inspect.signature(thing).parameters.values()
    return [each.replace(annotation=each.empty) for each in listed if each.name != "self"]


def frames_and_routes() -> tuple[dict[str, list[str]], list[str]]:
    graph = chain(("node", lambda state: {"report": ""}))
    with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
        experiment = bench.compare(graph, [{"topic": ""}], variants={"a": wb.Variant()})
        run = experiment.run("a", 0)
        frames = {
            "Run.diff": run.diff(run),
            "Run.tasks": run.tasks(),
            "Run.origin": run.origin("topic"),
            "Blame.evidence": run.blame(lambda output, case: False).evidence,
            "Experiment.blame": experiment.blame(),
            "Improvement.candidates": frame([], CANDIDATES),
        }
        frames |= {
            "Gate.checks": experiment.gate().checks,
            "Monitor.figures": Monitor(bench).figures(),
        }
        for owner in (bench, run, experiment, Monitor(bench)):
            for name in (name for name in dir(owner) if name[0] != "_"):
                if isinstance(value := getattr(owner, name), pd.DataFrame):
                    frames[f"{type(owner).__name__}.{name}"] = value
        paths = api.application(Intake(bench, {}), None, "1/second", 600).openapi()["paths"]
    own = {"topic", "count", "facts", "report"}
    columns = {name: [c for c in frames[name] if c not in own] for name in sorted(frames)}
    routes = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    return {name: each for name, each in columns.items() if each}, routes


def commands(command=None, name: str = "workbench") -> Iterator[tuple[str, str, list[str]]]:
    command = command or typer.main.get_command(app)
    flags = [flag for each in command.params for flag in each.opts + each.secondary_opts]
    yield name, command.help, [flag if flag[0] == "-" else flag.upper() for flag in flags]
    for each, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {each}")


def lines() -> set[str]:
    """A line for each thing that a program could rely on."""
    columns, routes = frames_and_routes()
    found = {*names(), *routes, *(f"{name}[{c}]" for name, each in columns.items() for c in each)}
    found |= {f"{name} {flag}".strip() for name, _, flags in commands() for flag in ["", *flags]}
    for name, thing in names().items():
        for position, each in enumerate(parameters(thing)):
            place = "keyword" if each.kind is each.KEYWORD_ONLY else position
            found.add(f"{name}({each.name}) {place}")
            if each.default is not each.empty:
                found.add(f"{name}({each.name}) optional")
    return found
