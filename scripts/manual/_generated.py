"""The text that no page holds: the menu, the API from its docstrings, and the commands' help."""

import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, get_args

import typer
from sphinx.application import Sphinx

from bayes_fl.verdict import Result
from evaluation.cli import app as command_line

_PACKAGES = ("bayes_fl", "bayes_fl.studies", "baselines", "evaluation")
_WITHOUT_MEMBERS = ("Estimator", "ProblemFamily")  # theirs serve only the harness


def add_generated_text(app: Sphinx, page: str, source: list[str]) -> None:
    folder, _, name = page.partition("/")
    if page == "index":
        source[0] += "\n" + "\n".join(_menu(source[0]))
    elif page == "api/commands":
        source[0] += "\n" + "\n\n".join(_commands())
    elif folder == "api":
        source[0] += "\n```{eval-rst}\n" + "\n\n".join(_package(name)) + "\n```\n"


def escape_docstring(
    app: Sphinx, kind: str, name: str, value: Any, options: Any, lines: list[str]
) -> None:
    """Keep the bars and stars of a formula, such as |x|, from being read as markup."""
    for index, line in enumerate(lines):
        parts = re.split("(`[^`]*`)", line)
        parts[::2] = [re.sub(r"[|*]", r"\\\g<0>", prose) for prose in parts[::2]]
        lines[index] = "".join(parts)


def _menu(index: str) -> Iterator[str]:
    """Yield a part of the menu for each section of the first page, with the pages that it links."""
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = dict.fromkeys(re.findall(r"\]\((\S+)\.md\)", section))
        yield "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"])


def _package(package: str) -> Iterator[str]:
    module = importlib.import_module(package)
    values = {name: getattr(module, name) for name in module.__all__}
    yield f".. module:: {package}"
    for name in sorted(values, key=str.lower):
        value = values[name]
        yield _entry(name, value, is_result=inspect.isclass(value) and issubclass(value, Result))

    returned = {kind for value in values.values() for kind in _returned_classes(value)}
    unlisted = sorted(returned - set(values.values()), key=lambda kind: kind.__name__)
    if unlisted:
        yield ".. rubric:: What these functions return"
    for kind in unlisted:
        yield _entry(f"{kind.__module__}::{kind.__name__}", kind, is_result=True)


def _entry(name: str, value: Any, is_result: bool) -> str:
    if not inspect.isclass(value):
        return f".. autofunction:: {name}"
    members = [] if name in _WITHOUT_MEMBERS else _described_members(value)
    # No user constructs a result, so its arguments are not shown.
    directive = f".. autoclass:: {name}()" if is_result else f".. autoclass:: {name}"
    return f"{directive}\n   :members: {', '.join(members)}" if members else directive


def _described_members(kind: type) -> list[str]:
    """Return the public methods and properties that we wrote and described.

    Fields are left to the class's docstring. Their own would be that of their default's type.
    """
    names = {name for base in kind.__mro__ if _is_ours(base) for name in vars(base)}
    fields = getattr(kind, "__dataclass_fields__", ())
    members = []
    for name in sorted(names.difference(fields)):
        if name.startswith(("_", "set_")):  # scikit-learn adds the second kind
            continue
        member = getattr(kind, name)
        is_code = inspect.isroutine(member) or isinstance(member, property | cached_property)
        if is_code and inspect.getdoc(member):
            members.append(name)
    return members


def _returned_classes(value: Any) -> list[type]:
    """Return those of our classes that a function returns, alone or in a list."""
    if not inspect.isfunction(value):
        return []
    returned = inspect.signature(value).return_annotation
    kinds = (returned, *get_args(returned))
    return [kind for kind in kinds if inspect.isclass(kind) and _is_ours(kind)]


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith(_PACKAGES)


def _commands() -> Iterator[str]:
    group: Any = typer.main.get_command(command_line)
    for name, command in group.commands.items():
        yield f"## `{name}`"
        yield command.help
        yield f"```{{program}} bayes-fl {name}\n```"
        for parameter in command.params:
            flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
            description = re.sub(r"--[\w-]+", r"`\g<0>`", parameter.help or "")
            yield f"```{{option}} {flags}\n{description}\n```"
