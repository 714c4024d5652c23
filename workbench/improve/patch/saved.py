"""The last resort: the overrides as a file, which the code applies where it makes the graph."""

import ast
import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from langgraph.pregel import Pregel

from workbench.history.structure import Graph, GraphStructure
from workbench.improve.patch.sightings import Sightings
from workbench.improve.patch.sources import CannotPatch, Edit, Source, cells
from workbench.variant.record import Variant


def applications(seen: Sightings, graph: Graph, variant: Variant) -> Iterator[list[Edit]]:
    try:
        text = json.dumps(variant.overrides(), ensure_ascii=False, indent=2) + "\n"
    except TypeError as error:
        raise CannotPatch(f"They cannot be saved as a file: {error}.") from None
    for each in reversed(list(seen)):
        piece, source = each.piece, each.piece.source
        is_made_here = isinstance(piece.node, ast.Call) and isinstance(each.value, Pregel)
        if is_made_here and GraphStructure.of(each.value) == GraphStructure.of(graph):
            is_cell = source.filename in cells()
            folder = Path.cwd().resolve() if is_cell else Path(source.filename).parent
            names = (f"variant_{n}" if n > 1 else "variant" for n in count(1))
            name = next(each for each in names if not (folder / f"{each}.json").exists())
            path = f'Path("{name}.json")' if is_cell else f'Path(__file__).with_name("{name}.json")'
            reading = f"{name.upper()} = wb.Variant(**json.loads({path}.read_bytes()))\n"
            yield [
                Edit(Source(str(folder / f"{name}.json"), ""), 0, 0, text),
                *source.importing(
                    "import json", "from pathlib import Path", "import workbench as wb"
                ),
                piece.preceded(reading),
                *piece.wrapped(f"{name.upper()}.apply(", ")"),
            ]
