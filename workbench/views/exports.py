"""An experiment as a file for someone else."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from workbench.errors import WorkbenchError
from workbench.experiments.experiment import Experiment
from workbench.history.diff import comparable
from workbench.views import markup, page
from workbench.views.reports import Report

LONGEST_CELL = 32_767  # Excel's limit


def export(experiment: Experiment, path: Path) -> None:
    match path.suffix.lower():
        case ".html":
            report = Report(experiment)
            body = report.overview() + "<h2>Comparisons</h2>" + markup.frame(experiment.comparisons)
            body += "<h2>Cases, by disagreement</h2>" + report.cases(report.by_disagreement())
            title = experiment.evidence.name or f"Experiment {experiment.id}"
            path.write_text(page.document(title, body), encoding="utf-8")
        case ".csv":
            table = _with_outputs(experiment).map(_defused).rename(columns=_defused)
            table.to_csv(path, index=False, encoding="utf-8-sig")  # Excel needs the mark.
        case ".xlsx":
            _workbook(experiment, path)
        case _:
            raise WorkbenchError(f"Export to a .csv, .xlsx or .html file, not to {path.name!r}.")


def _with_outputs(experiment: Experiment) -> pd.DataFrame:
    results, extra = experiment.results, []
    for row in results.to_dict("records"):
        output = experiment.run(row["variant"], row["case"], row["repeat"]).output
        parts = {"case": experiment.evidence.design.cases[row["case"]]}
        parts["output"] = output if isinstance(output, dict) else {"value": output}
        extra.append(
            {f"{p}.{k}": _cell(v) for p, fields in parts.items() for k, v in fields.items()}
        )
    return pd.concat([results, pd.DataFrame(extra)], axis=1)


def _cell(value: Any) -> Any:
    if not isinstance(value, str | int | float | None):
        value = json.dumps(comparable(value), ensure_ascii=False, default=str, skipkeys=True)
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _defused(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def _fitted(value: Any) -> Any:
    return ILLEGAL_CHARACTERS_RE.sub("", value)[:LONGEST_CELL] if isinstance(value, str) else value


def _workbook(experiment: Experiment, path: Path) -> None:
    sheets = {
        "results": _with_outputs(experiment),
        "verdict": pd.DataFrame({"verdict": [experiment.verdict]}),
    }
    sheets |= {name: getattr(experiment, name) for name in ("summary", "comparisons", "usage")}
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name, table in sheets.items():
            table.map(_fitted).rename(columns=_fitted).to_excel(book, sheet_name=name, index=False)
            for cell in (cell for row in book.sheets[name].rows for cell in row):
                if cell.data_type in "fe":  # what openpyxl took for a formula or an error
                    cell.data_type = "s"
