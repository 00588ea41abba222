"""The problem and its optimum: teachers, data, theory, posteriors and exact errors."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from bayes_fl._checks import InputError
from bayes_fl._metrics import exact_error, features_found, matched_overlaps, monte_carlo_error
from bayes_fl.model._index_problem import IndexProblem
from bayes_fl.model._network import Network
from bayes_fl.model._problem import Instance, Problem
from bayes_fl.theory._channel import NoTheoryError
from bayes_fl.theory._solution import Theory, solve_theory

if _TYPE_CHECKING:
    from bayes_fl.posterior._numpyro_model import numpyro_model
    from bayes_fl.posterior._result import Posterior
    from bayes_fl.posterior._sample import sample
    from bayes_fl.width._measure import measure_width
    from bayes_fl.width._result import Width

__version__ = "0.1.0"

__all__ = [
    "IndexProblem",
    "InputError",
    "Instance",
    "Network",
    "NoTheoryError",
    "Posterior",
    "Problem",
    "Theory",
    "Width",
    "exact_error",
    "features_found",
    "matched_overlaps",
    "measure_width",
    "monte_carlo_error",
    "numpyro_model",
    "sample",
    "solve_theory",
]

# These load JAX, which the theory and the command line's help must not wait for.
_LAZY = {
    "Posterior": "posterior._result",
    "numpyro_model": "posterior._numpyro_model",
    "sample": "posterior._sample",
    "Width": "width._result",
    "measure_width": "width._measure",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'bayes_fl' has no attribute {name!r}")
    return getattr(_import_module(f"bayes_fl.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
