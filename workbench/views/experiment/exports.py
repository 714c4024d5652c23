"""An experiment as a file for someone else."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from workbench.cases.case import Case
from workbench.common.files import write_atomically
from workbench.errors import WorkbenchError
from workbench.experiments.evidence import Evidence
from workbench.experiments.experiment import Experiment
from workbench.experiments.records import Trial
from workbench.store.encoding.secrets import without_known
from workbench.views import markup
from workbench.views.document import document
from workbench.views.experiment import reports, spreadsheets
from workbench.views.experiment.case_filters import ALL
from workbench.views.experiment.reports import Report
from workbench.views.experiment.spreadsheets import Cell, Rows, as_cell
from workbench.views.experiment.variant_cards import override_rows
from workbench.views.markup import tag

LONG = 300  # characters. A longer value from a case is written once, and then referred to.


def export(experiment: Experiment, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".xlsx", ".html"):
        raise WorkbenchError(f"Export to a .csv, .xlsx, .html or .json file, not to {path.name!r}.")
    with write_atomically(path) as draft:
        if suffix == ".html":
            draft.write_text(_page(experiment), encoding="utf-8")
        elif suffix == ".csv":
            spreadsheets.write_csv(draft, _shareable(_results(experiment.evidence)))
        else:
            sheets = {name: _shareable(rows) for name, rows in _sheets(experiment).items()}
            spreadsheets.write_workbook(draft, sheets)


def _shareable(rows: Rows) -> Rows:
    return [[without_known(cell) if type(cell) is str else cell for cell in row] for row in rows]


def _page(experiment: Experiment) -> str:
    report = Report(experiment, whole=True)
    filters = {
        key: {"title": each.title, "cases": sorted(map(int, each.cases))}
        for key, each in report.filters.by_key.items()
    }
    parts = [reports.STYLE, _origin(report), report.overview]
    chosen = tag("span", "", "muted", id="chosen")
    parts += [
        tag("h2", "Cases, by disagreement", id="cases"),
        report.filters.bar(ALL),
        tag("div", [chosen, markup.markdown_switch(False)], "choices"),
        *map(report.case, report.filters.in_order(ALL)),
        markup.json_script("filters", filters),
    ]
    script = (Path(__file__).parent / "comparison.js").read_text(encoding="utf-8")
    title = experiment.evidence.name or f"Experiment {experiment.id}"
    return document(title, tag("div", parts, "experiment"), script)


def _origin(report: Report) -> Markup:
    """What graph, which models and when."""
    if not (trials := report.analysis.trials):
        return Markup()
    first = report.evidence.turns(trials[0])[0]
    models = sorted({part.model for trial in trials for part in trial.result.usage})
    began = datetime.fromtimestamp(first.origin.created).astimezone()
    facts = [f"Graph {first.structure.name}", ", ".join(models), f"{began:%Y-%m-%d %H:%M %Z}"]
    return tag("p", " · ".join(filter(None, facts)), "muted")


def _sheets(experiment: Experiment) -> dict[str, Rows]:
    analysis = experiment.evidence.analysis()
    variants: Rows = [["variant", "override", "value"]]
    for name, overrides in analysis.design.variants.items():
        rows = list(override_rows(overrides)) or [("none", None)]
        variants += [[name, what, as_cell(value)] for what, value in rows]
    return {
        "results": _results(experiment.evidence),
        "verdict": [["verdict"], [experiment.verdict]],
        "summary": _rows(analysis.summary),
        "comparisons": _rows(analysis.comparisons),
        "usage": _rows(analysis.usage),
        "variants": variants,
    }


def _rows(table: pd.DataFrame) -> Rows:
    body = table.astype(object).itertuples(index=False, name=None)
    cells = [[None if pd.isna(item) else as_cell(item) for item in row] for row in body]
    return [list(table.columns), *cells]


def _results(evidence: Evidence) -> Rows:
    """A row per run: its results, then its case, then the output that was scored."""
    analysis = evidence.analysis()
    header, *rows = _rows(analysis.results)
    cases = [{name: as_cell(item) for name, item in each.items()} for each in analysis.design.cases]
    first_with: dict[str, str] = {}  # where each long value of a case was written
    extras = []
    for trial in analysis.trials:
        extra = {}
        for name, cell in cases[trial.case].items():
            extra[f"case.{name}"] = cell
            if _is_long(cell):
                extra[f"case.{name}"] = first_with.get(str(cell), cell)
                first_with.setdefault(str(cell), _reference(name, trial.case))
        case = Case(analysis.design.cases[trial.case])
        extras.append(extra | dict(_output_cells(evidence, trial, case, first_with)))
    names = list(dict.fromkeys(name for extra in extras for name in extra))
    names.sort(key=lambda name: name.startswith("output."))
    body = [[*row, *map(extra.get, names)] for row, extra in zip(rows, extras, strict=True)]
    return [[*header, *names], *body]


def _is_long(cell: Cell) -> bool:
    return isinstance(cell, str) and len(cell) > LONG


def _reference(column: str, case: int) -> str:
    return f"[see case.{column} of case {case}]"


def _output_cells(
    evidence: Evidence, trial: Trial, case: Case, first_with: dict[str, str]
) -> Iterator[tuple[str, Cell]]:
    output = evidence.output(trial)
    for name, item in output.items() if isinstance(output, dict) else [("value", output)]:
        cell, given = as_cell(item), case.get(case.column(name) or name)
        if _is_long(cell) and cell == as_cell(given):
            cell = first_with[str(cell)]
        elif kept := reports.kept_items(given, item):
            start = first_with.get(str(as_cell(given)))
            cell = as_cell([start, *item[kept:]]) if start else cell
        yield f"output.{name}", cell
