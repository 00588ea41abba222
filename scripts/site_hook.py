"""MkDocs's hook, which adds the pages that come from the docstrings and from the commands' help."""

import importlib
from collections.abc import Iterator
from typing import Any

import typer
from mkdocs.structure.files import File, Files

from evaluation.cli import app

_PACKAGES = "bayes_fl", "bayes_fl.studies", "baselines", "evaluation"
_WITHOUT_METHODS = "Estimator", "ProblemFamily"  # theirs are the harness's


def on_files(files: Files, config: Any) -> Files:
    pages = {package: _package(package) for package in _PACKAGES} | {"commands": _commands()}
    for name, blocks in pages.items():
        files.append(File.generated(config, f"reference/{name}.md", content="\n\n".join(blocks)))
    return files


def _package(package: str) -> Iterator[str]:
    module = importlib.import_module(package)
    yield f"# `{package}`"
    for name in module.__all__:
        members = "members: false" if name in _WITHOUT_METHODS else 'filters: ["!^_", "!^set_"]'
        yield f"::: {getattr(module, name).__module__}.{name}\n    options:\n      {members}"


def _commands() -> Iterator[str]:
    yield "# Commands and flags"
    group: Any = typer.main.get_command(app)
    for name, command in group.commands.items():
        yield f"## `{name}`"
        yield command.help
        yield "\n".join(
            f"- `{' '.join(one.opts)}`: {one.help}" for one in command.params if one.help
        )
