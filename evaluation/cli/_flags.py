"""The command-line flags that several commands share, above all those that describe a problem."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from bayes_fl.likelihood import LIKELIHOODS
from bayes_fl.model import ACTIVATIONS
from bayes_fl.studies.links import LINKS
from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError
from evaluation.config import parse_value

MethodSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting of the method; may be repeated."),
]
Jobs = Annotated[
    int | None, typer.Option(help="Worker processes. Default: what cores and memory allow.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
]


def number(text: str | None, *names: str, panel: str | None = None) -> Any:
    """An option that takes a number as people type one, such as 2e4. Its user checks the value."""
    return typer.Option(*names, help=text, metavar="NUMBER", rich_help_panel=panel)


def parsed_settings(settings: list[str] | None) -> dict[str, Any]:
    given = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in --set width=20, not {setting!r}.")
        given[key] = parse_value(value)
    return given


def _flag(kind: Any, text: str, *names: str) -> Any:
    option = (
        number(text, *names, panel="Problem")
        if kind is None
        else typer.Option(*names, help=text, rich_help_panel="Problem")
    )
    return Annotated[(kind or str) | None, option]


_NUMBERS = {
    "d": "Input dimension. Required.",
    "k": "Teacher width. Required, or its ratio.",
    "n": "Number of samples. Required, or one of its ratios.",
    "noise_var": "Variance of the label noise. Required.",
    "k_over_d": "k/d, in place of --k.",
    "n_over_d": "n/d, in place of --n.",
    "n_over_d2": "n/d^2, in place of --n.",
    "n_over_kd": "n/(kd), in place of --n.",
    "seed": "Sets the teacher, the data and the method's randomness. Default 0.",
}
_FLAGS = {
    name: (_flag(None, text, "--" + name.replace("_", "-")), None)
    for name, text in _NUMBERS.items()
} | {
    "activation": (
        _flag(
            str,
            f"{', '.join(ACTIVATIONS)}, hermite:c1:c2:..., or package.module:function. Default tanh2.",
        ),
        None,
    ),
    "remove_linear": (_flag(bool, "Remove the activation's linear part.", "--remove-linear"), None),
    "readout": (
        _flag(
            str,
            "power:1 (default), exp:5, linear:2.5:1, constant, gaussian, rademacher, file:PATH "
            "or a list in square brackets.",
        ),
        None,
    ),
    "rows": (
        _flag(str, "The law of the teacher's rows: gaussian, sphere (default) or orthogonal."),
        None,
    ),
    "inputs": (
        _flag(
            str,
            "gaussian (default), power:A (eigenvalues j^-A), spectrum:PATH (your own) or file:PATH (real rows).",
        ),
        None,
    ),
    "likelihood": (
        _flag(str, f"The law of a label: {', '.join(LIKELIHOODS)}. Default gaussian."),
        None,
    ),
    "inner": (
        _flag(
            str, "The widths of hidden layers before the k features, as in 50,50. Default: none."
        ),
        None,
    ),
}
_LINK = f"An index teacher in place of the network: {', '.join(LINKS)}, or an activation. Needs no --k or --noise-var."


def parsed(**texts: str | None) -> dict[str, Any]:
    """The values of the flags that were given."""
    return {name: parse_value(text) for name, text in texts.items() if text is not None}


def parsed_readouts(text: str | None) -> Any:
    """A list in square brackets as its numbers, and a law as it is."""
    return parse_value(text) if text and text.lstrip().startswith("[") else text


def _require_sizes(given: set[str]) -> None:
    named = {name.partition("_over_")[0] for name in given}
    needed = ("d", "n") if "link" in given else ("d", "k", "n", "noise_var")
    if missing := [f"--{name.replace('_', '-')}" for name in needed if name not in named]:
        raise InputError(f"The problem needs {' and '.join(missing)}.")


def takes_problem(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `problem` by the problem flags, with --link if it takes any problem."""
    flags = _FLAGS | (
        {"link": (_flag(str, _LINK), None)}
        if command.__annotations__["problem"] == AnyProblem
        else {}
    )

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        from evaluation.config import make_problem

        settings = {name: given.pop(name) for name in flags}
        if given.get("target_error") is not None:  # the command finds n itself
            sizes = [name for name in settings if name.partition("_over_")[0] == "n"]
            if any(settings[name] is not None for name in sizes):
                warnings.warn(
                    "--target-error finds n, so the n that you gave is not used.", stacklevel=1
                )
            settings |= dict.fromkeys(sizes) | {"n": "1"}
        _require_sizes({name for name, value in settings.items() if value is not None})
        for name in ("readout", "inputs"):
            if (settings[name] or "").lstrip().startswith("["):
                settings[name] = parse_value(settings[name])
        command(
            problem=make_problem(settings | parsed(**{name: settings[name] for name in _NUMBERS})),
            **given,
        )

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "problem"]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default
        )
        for name, (annotation, default) in flags.items()
    ]
    wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return wrapper
