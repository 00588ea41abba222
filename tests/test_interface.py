"""A program written against release 0.1 keeps working, and the manual names all that it may use."""

import inspect
import json
import re
from pathlib import Path

import typer

import baselines
import bayes_fl
import evaluation
from bayes_fl import studies
from evaluation._building import _parameters
from evaluation._cli import app
from evaluation._config import Config, presets
from evaluation._figures import FIGURES
from evaluation._methods import METHODS
from evaluation._sizes import PROBLEM_KEYS
from evaluation._table import COLUMNS

ROOT = Path(__file__).parents[1]
PACKAGES = bayes_fl, studies, baselines, evaluation


def interface():
    """Sets of names. An argument that can be given by position has its position."""
    found = {"config": [*Config.model_fields, *PROBLEM_KEYS], "columns": COLUMNS}
    found |= {"figures": list(FIGURES), "presets": list(presets()), "methods": list(METHODS)}
    for package in PACKAGES:
        found[package.__name__] = package.__all__
        for name in package.__all__:
            if not (inspect.isclass(value := getattr(package, name)) and issubclass(value, Exception)):
                arguments = enumerate(inspect.signature(value).parameters.values())
                names = [f"{i}:{p.name}" if p.kind is p.POSITIONAL_OR_KEYWORD else p.name for i, p in arguments]
                ours = [c for c in getattr(value, "__mro__", ()) if c.__module__.startswith(("bayes_fl", "baselines"))]
                names += [member for base in ours for member in vars(base)]
                found[f"{package.__name__}.{name}"] = sorted(
                    {one for one in names if not one.startswith(("_", "set_"))}
                )
    found |= {f"method {name}": list(_parameters(name)) for name in METHODS}
    for name, command in typer.main.get_command(app).commands.items():
        found[f"command {name}"] = [flag for one in command.params for flag in one.opts if flag.startswith("--")]
    return found


def test_nothing_released_has_gone():
    released, now = json.loads((ROOT / "tests/stored/v1/interface.json").read_text()), interface()
    assert not [(place, name) for place, names in released.items() for name in names if name not in now.get(place, ())]


def test_the_manual_names_everything():
    def missing(names, *pages):
        text = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages)
        return [name for name in names if not re.search(rf"`{re.escape(name)}(?![\w-])", text)]

    found = interface()
    assert not missing([name for package in PACKAGES for name in package.__all__], "api")
    assert not missing([flag for key in found if key.startswith("command") for flag in found[key]], "command-line")
    assert not missing([*FIGURES, *presets()], "sweeps")
    assert not missing(METHODS, "posteriors", "baselines", "studies", "width")
