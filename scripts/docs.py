"""Write the generated parts of the docs: python -m scripts.docs"""

import inspect
import re
import tempfile
from itertools import pairwise
from pathlib import Path

import workbench as wb
from scripts import surface
from workbench import pipelines
from workbench.views import diagram

ROOT = Path(__file__).parent.parent
CORPUS = ROOT / "fixtures/corpus/en"
LAYERS = [
    ["cli", "service", "views", "bench", "improve", "blame", "experiments", "cases", "run"],
    ["run", "engine", "history", "models", "store"],
    ["engine", "rehearsal"],
    ["cli", "pipelines", "agents", "rehearsal", "models", "variant"],
]


def reference() -> str:
    page = [
        "# Reference\n\nThis is all that is public. "
        "Shift+Tab in a notebook gives the rest of each docstring.\n\n## Details and limits\n"
    ]
    for file in sorted((ROOT / "docs/reference").glob("*.md")):
        title = file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        page.append(f"- [{title}](reference/{file.name})")
    for name, thing in surface.names().items():
        summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
        if inspect.ismodule(thing) or name == "Diagram":
            page.append(f"\n## {'Returned objects' if name == 'Diagram' else f'`{name}`'}\n")
        if not inspect.ismodule(thing):
            given = surface.parameters(thing)
            signature = str(inspect.Signature(given)) if given or inspect.isfunction(thing) else ""
            short = re.sub(r"^([a-z]+\.)+", "", name)
            signature = re.sub(r"<function .*? at 0x\w+>", "...", signature)
            page.append(f"{'  ' * ('.' in short)}- `{short}{signature}`: {summary}")
    columns, routes = surface.frames_and_routes()
    page += [
        "\n## Columns\n\nSnapshots also have one for each field, "
        "and results and summaries for each scorer.\n"
    ]
    page += [f"- `{name}`: {', '.join(each)}" for name, each in columns.items()]
    page += ["\n## Commands\n"]
    page += [
        f"- `{' '.join([name, *flags])}`: {about}" for name, about, flags in surface.commands()
    ]
    page += ["\n## Routes\n", *(f"- `{route}`" for route in routes)]
    return "\n".join(page) + "\n"


def samples() -> None:
    """From the lessons' recordings."""
    article = (ROOT / "fixtures/articles/new-mill.txt").read_text(encoding="utf-8")
    team = pipelines.agent_team(CORPUS, ROOT / "fixtures/sales.db")
    jobs = [
        (pipelines.research(CORPUS), {"topic": "Kelp fibre exports"}),
        (pipelines.industry_report(CORPUS), {"topic": "Sales of kelp fibre"}),
        (team, {"task": "Revenue of kelp fibre producers"}),
        (pipelines.orchestrator(CORPUS), {"request": "Compare Tidewell Mills and Brinethread"}),
        (pipelines.content(), {"text": article}),
    ]
    recordings = ROOT / "fixtures/recordings"
    with (
        tempfile.TemporaryDirectory() as folder,
        wb.Bench(f"{folder}/b.db", recordings=recordings) as bench,
    ):
        for graph, given in jobs:
            output, page = (
                bench.debug(graph, given).resume().output,
                ROOT / f"docs/pipelines/{graph.name}.md",
            )
            wb.draw(graph).save(page.with_suffix(".svg"))
            about = page.read_text(encoding="utf-8").partition("## Sample")[0]
            said = "From the starter model's recorded replies, on the made-up fixtures. "
            said += f"The outcome is `{output['outcome']}`."
            product = output.get("report") or output["article"]
            page.write_text(
                f"{about}## Sample\n\n{said}\n\n```text\n{product}```\n", encoding="utf-8"
            )


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(reference(), encoding="utf-8")
    layers = diagram.canvas()
    layers.edges(pair for chain in LAYERS for pair in pairwise(chain))
    diagram.Diagram(layers.source).save(ROOT / "docs/architecture.svg")
    samples()
