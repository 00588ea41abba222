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
from evaluation.cli._commands import app
from evaluation.config import Config, presets
from evaluation.config._sizes import problem_keys
from evaluation.methods import lookup
from evaluation.registry import registry
from evaluation.store import COLUMNS

ROOT = Path(__file__).parents[1]
# What was released with each study, and may go only together with its tests.
STUDIES = {
    "hard_directions": (
        "GAMP GradientDescent descent_dynamics descent_threshold spectral_overlap "
        "state_evolution subspaces weak_recovery_threshold gamp gradient-descent overlap-theory "
        "dmft descent-threshold recovery grokking escape phase-retrieval "
    ),
    "learning_rate": (
        "SphericalSGD link_exponents predict_online spherical-sgd first-hit hits-by-rate "
        "hits-by-dimension learning-rate "
    ),
    "giant_step": (
        "GiantStep giant_step_limits spike_count spike_threshold giant-step giant-step-theory "
        "spikes "
    ),
    "beyond_kernels": (
        "MeanField HarmonicRidge kernel_floor population_dynamics mean-field harmonic-ridge "
        "population kernel-floor phases beyond-kernels "
    ),
}
PACKAGES = bayes_fl, studies, baselines, evaluation


def interface():
    """Sets of names. An argument that can be given by position has its position."""
    found = {"config": [*Config.model_fields, *problem_keys()], "columns": COLUMNS}
    found |= {
        "figures": list(registry().figures),
        "presets": list(presets()),
        "methods": list(registry().methods),
    }
    for package in PACKAGES:
        found[package.__name__] = package.__all__
        for name in package.__all__:
            if not (
                inspect.isclass(value := getattr(package, name)) and issubclass(value, Exception)
            ):
                arguments = enumerate(inspect.signature(value).parameters.values())
                names = [
                    f"{i}:{p.name}" if p.kind is p.POSITIONAL_OR_KEYWORD else p.name
                    for i, p in arguments
                ]
                ours = [
                    c
                    for c in getattr(value, "__mro__", ())
                    if c.__module__.startswith(("bayes_fl", "baselines"))
                ]
                names += [member for base in ours for member in vars(base)]
                found[f"{package.__name__}.{name}"] = sorted(
                    {one for one in names if not one.startswith(("_", "set_"))}
                )
    found |= {f"method {name}": list(lookup(name).parameters()) for name in registry().methods}
    for name, command in typer.main.get_command(app).commands.items():
        found[f"command {name}"] = [
            flag for one in command.params for flag in one.opts if flag.startswith("--")
        ]
    return found


def test_nothing_released_has_gone():
    released, now = json.loads((ROOT / "tests/stored/v1/interface.json").read_text()), interface()
    gone = [
        (place, name)
        for place, names in released.items()
        for name in names
        if name not in now.get(place, ())
    ]
    removed = " ".join(
        names for study, names in STUDIES.items() if not (ROOT / "tests/studies" / study).exists()
    ).split()
    assert not [
        (place, name)
        for place, name in gone
        if not {name, re.split("[. ]", place)[-1]} & set(removed)
    ]


def test_the_manual_names_everything():
    def missing(names, *pages):
        text = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages)
        return [name for name in names if not re.search(rf"`{re.escape(name)}(?![\w-])", text)]

    found = interface()
    assert not missing([name for package in PACKAGES for name in package.__all__], "reference/api")
    assert not missing(
        [flag for key in found if key.startswith("command") for flag in found[key]],
        "reference/command-line",
    )
    assert not missing([*presets(), *registry().figures], "reference/configs")
    assert not missing(
        registry().methods, "reference/configs", "reference/estimators", "guide/studies"
    )


def test_the_docstrings_describe_every_argument():
    def undescribed(value, text, usual=()):
        named = [
            one.name
            for one in inspect.signature(value).parameters.values()
            if one.kind is not one.VAR_KEYWORD
        ]
        named = [name for name in named if not name.startswith("_") and name not in usual]
        return [
            name
            for name in named
            if not re.search(rf"(?m)`{name}\b|^ +(\w+, )*{name}(, \w+)*:", text)
        ]

    lacking = {}
    for name, value in (
        (name, getattr(package, name)) for package in PACKAGES for name in package.__all__
    ):
        if inspect.isclass(value) and issubclass(value, Exception):
            continue
        shared = baselines.Adam.__doc__ if value is baselines.Optax else ""
        lacking[name] = undescribed(value, value.__doc__ + shared)
        for member, method in inspect.getmembers(value, inspect.isfunction):
            if method.__module__.startswith(("bayes_fl", "baselines")) and not member.startswith(
                ("_", "set_")
            ):
                lacking[f"{name}.{member}"] = undescribed(
                    method, method.__doc__ or "", usual=("self", "X", "y")
                )
    assert not {name: arguments for name, arguments in lacking.items() if arguments}
