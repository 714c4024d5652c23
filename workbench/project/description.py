"""A project's `langgraph.json`."""

from pathlib import Path

from dotenv import dotenv_values
from pydantic import BaseModel, ValidationError

from workbench.common import tracing
from workbench.errors import WorkbenchError, did_you_mean, in_words

PROJECT_FILE = "langgraph.json"


class _Entry(BaseModel):
    path: str


class _Store(BaseModel):
    index: object = None


class Description(BaseModel):
    """The parts that matter without LangGraph's server."""

    graphs: dict[str, str | _Entry]
    dependencies: list[str] = []
    env: str | dict[str, str | int | float | bool] | None = None
    store: _Store | None = None

    @staticmethod
    def read(file: Path) -> "Description":
        try:
            return Description.model_validate_json(file.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            raise WorkbenchError(f"Cannot read {file}: {in_words(error.errors()[:1])}") from None
        except UnicodeError:
            raise WorkbenchError(f"Cannot read {file}: save it as UTF-8.") from None

    def chosen(self, name: str | None, file: Path) -> str:
        """The name of the graph that is meant."""
        if name is None and len(self.graphs) == 1:
            (name,) = self.graphs
        if name not in self.graphs:
            problem = f"has no graph {name!r}" if name else "does not have just one graph: name it"
            raise WorkbenchError(f"{file} {problem}. {did_you_mean(name or '', self.graphs)}")
        return name

    def reference(self, name: str) -> str:
        entry = self.graphs[name]
        return entry if isinstance(entry, str) else entry.path

    def variables(self, folder: Path) -> dict[str, str]:
        """An env file that is missing is no fault: projects name one that git ignores."""
        if isinstance(self.env, str):
            file = folder / self.env
            try:
                given = dotenv_values(file, encoding="utf-8-sig")
            except UnicodeError:
                raise WorkbenchError(f"Cannot read {file}: save it as UTF-8.") from None
        else:
            given = {name: str(value) for name, value in (self.env or {}).items()}
        return {
            name: value
            for name, value in given.items()
            if value is not None and not tracing.is_switch(name)
        }


def project_file(where: str) -> Path | None:
    """The langgraph.json that `where` is or holds."""
    path = Path(where).expanduser().resolve()
    file = path if path.suffix == ".json" else path / PROJECT_FILE
    return file if file.is_file() else None
