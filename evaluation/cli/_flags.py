"""The command-line flags that several commands share, above all those that describe a problem."""

import functools
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_fl.likelihood import LIKELIHOODS
from bayes_fl.model import ACTIVATIONS, ARCHITECTURES
from bayes_fl.studies.links import LINKS
from bayes_fl.teacher import AnyProblem
from bayes_fl.utils import InputError
from evaluation.config import parse_value

Text = str | None  # also the type of a `number`, which the command parses


def option(text: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    """Return an option with this help, which `--help` lists under the heading `panel`."""
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def number(text: str, *names: str, panel: str | None = None) -> Any:
    """Return an option that takes a number as people type one, such as 2e4."""
    return option(text, *names, panel=panel, metavar="NUMBER")


Json = Annotated[bool, option("Print one JSON object.", "--json")]
MethodSettings = Annotated[
    list[str] | None,
    option("A setting of the method; may be repeated.", "--set", metavar="KEY=VALUE"),
]
Jobs = Annotated[int | None, option("Worker processes. Default: what cores and memory allow.")]
Scheduler = Annotated[Text, option("Run on this Dask scheduler.", metavar="ADDRESS")]
Dtype = Annotated[Text, option("float32 or float64. Default: what the noise needs.")]
Budget = Annotated[
    Text, number("Most gradients, over all chains. Default 20,000 to 400,000, by size.")
]
Checkpoint = Annotated[Path | None, option("Save progress to this file, and resume from it.")]
PosteriorFile = Annotated[Path | None, option("Save the posterior here, as netCDF for ArviZ.")]

ACTIVATION_HELP = f"{', '.join(ACTIVATIONS)}, hermite:c1:c2:..., or package.module:function."
REMOVE_LINEAR_HELP = "Remove the activation's linear part."

# The help of the flags that describe a problem, by the name of its setting.
_PROBLEM_NUMBERS = {
    "d": "Input dimension. Required.",
    "k": "Teacher width. Required, or its ratio.",
    "n": "Number of samples. Required, or one of its ratios.",
    "noise_var": "Variance of the label noise, which may be 0. Required, except with --trained.",
    "k_over_d": "k/d, in place of --k.",
    "n_over_d": "n/d, in place of --n.",
    "n_over_d2": "n/d^2, in place of --n.",
    "n_over_kd": "n/(kd), in place of --n.",
    "outputs": "The perceptron's number of outputs, or of classes for softmax. Default 1.",
    "bias_sd": "The standard deviation of its hidden units' biases. Default 0.",
    "tokens": "The length of attention's sequences. Default 2.",
    "seed": "Sets the teacher, the data and the method's randomness. Default 0.",
}
_PROBLEM_FLAGS = _PROBLEM_NUMBERS | {
    "architecture": f"{', '.join(ARCHITECTURES)}, or your own as package.module:object, which "
    "needs no --d or --k. Default perceptron.",
    "weights": "The architecture's weights, in place of a draw: an .npz or .safetensors file, or "
    "package.module:object.",
    "trained": "A trained network as the teacher: an .npz or .safetensors file, or "
    "package.module:object. Needs no --d, --k or --noise-var.",
    "queries": "What a trained teacher labels: the rows of --inputs (default), or gaussian inputs "
    "with their mean and covariance.",
    "activation": f"{ACTIVATION_HELP} Default tanh2, but none for --trained.",
    "remove_linear": REMOVE_LINEAR_HELP,
    "readout": "power:1 (default), exp:5, linear:2.5:1, constant, gaussian, rademacher, "
    "file:PATH or a list in square brackets.",
    "rows": "The law of the teacher's rows: gaussian, sphere (default) or orthogonal.",
    "inputs": "gaussian (default), power:A (eigenvalues j^-A), spectrum:PATH (your own) or "
    "file:PATH (real rows).",
    "likelihood": f"The law of a label: {', '.join(LIKELIHOODS)}. Default gaussian.",
    "inner": "The widths of hidden layers before the k features, as in 50,50. Default: none.",
}
_LINK_FLAG = {
    "link": f"An index teacher in place of the network: {', '.join(LINKS)}, or an activation. "
    "Needs no --k or --noise-var."
}


def parsed(**texts: Text) -> dict[str, Any]:
    """Return the values of the flags that were given."""
    return {name: parse_value(text) for name, text in texts.items() if text is not None}


def parsed_law(text: Text) -> Any:
    """Return a list in square brackets as its numbers, and the name of a law as it is."""
    return parse_value(text) if text and text.lstrip().startswith("[") else text


def parsed_settings(settings: list[str] | None) -> dict[str, Any]:
    """Return the values of each `--set KEY=VALUE`, by key."""
    given = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in --set width=20, not {setting!r}.")
        given[key] = parse_value(value)
    return given


def takes_problem(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with the problem's flags in place of its parameter `problem`.

    If that is annotated as `AnyProblem`, the flags include --link.
    """
    flags = _PROBLEM_FLAGS
    if command.__annotations__["problem"] == AnyProblem:
        flags = flags | _LINK_FLAG

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in flags}
        given = {name: value for name, value in values.items() if value is not None}
        if arguments.get("target_error") is not None:
            given = _with_any_n(given)
        command(problem=_problem_of(given), **arguments)

    own = inspect.signature(command).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "problem"]
    parameters += [_problem_parameter(name, text) for name, text in flags.items()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _problem_parameter(name: str, text: str) -> inspect.Parameter:
    kind = bool | None if name == "remove_linear" else Text
    declare = number if name in _PROBLEM_NUMBERS else option
    annotation = Annotated[kind, declare(text, _flag_of(name), panel="Problem")]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _problem_of(given: dict[str, Any]) -> AnyProblem:
    """Return the problem that these flags describe."""
    from evaluation.config import has_own_architecture, make_problem

    present = set(map(_size_of, given))
    needed: tuple[str, ...] = ("d", "n") if "link" in given else ("d", "k", "n", "noise_var")
    if "trained" in given:
        needed = ("n",)
    elif has_own_architecture(given):
        needed = ("n", "noise_var")
    if missing := [_flag_of(name) for name in needed if name not in present]:
        raise InputError(f"The problem needs {' and '.join(missing)}.")
    numbers = parsed(**{name: given.get(name) for name in _PROBLEM_NUMBERS})
    laws = {name: parsed_law(given.get(name)) for name in ("readout", "inputs")}
    return make_problem(given | numbers | laws)


def _with_any_n(given: dict[str, Any]) -> dict[str, Any]:
    """Return the flags with n = 1, for a command that finds n itself."""
    others = {name: value for name, value in given.items() if _size_of(name) != "n"}
    if others != given:
        warnings.warn("--target-error finds n, so the n that you gave is not used.", stacklevel=1)
    return others | {"n": "1"}


def _size_of(name: str) -> str:
    """Return the size that a ratio such as `n_over_d` stands for, and any other name as it is."""
    return name.partition("_over_")[0]


def _flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
