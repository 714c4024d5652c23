"""The pipelines are written as a user's code would be."""

import ast
from importlib import import_module
from pathlib import Path

from workbench import pipelines

PUBLIC_MODULES = ("workbench", "workbench.agents", "workbench.agents.text")


def test_the_pipelines_import_only_public_names():
    imported = {
        (statement.module, name.name)
        for file in Path(pipelines.__file__).parent.glob("*.py")
        for statement in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(statement, ast.ImportFrom) and statement.module.startswith("workbench")
        if not statement.module.startswith("workbench.pipelines")
        for name in statement.names
    }
    public = {(module, name) for module in PUBLIC_MODULES for name in import_module(module).__all__}
    assert imported and not imported - public
