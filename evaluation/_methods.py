"""The registry of methods: all that the harness knows about each, in one entry. Reading it loads none of them."""

from dataclasses import dataclass, replace
from typing import Literal

from bayes_fl._checks import InputError, choice
from evaluation import _cost


@dataclass(frozen=True)
class Method:
    path: str  # `package.module:Class`; empty for a sampler
    cost: _cost.Model | None = None  # an analysis knows its own
    kind: Literal["sampler", "estimator", "analysis"] = "estimator"
    dtype: str | None = "float32"  # None if unknown, as is then the device
    on_device: bool = True  # whether it runs on JAX's device, and not always on the CPU
    note: str | None = None  # what every result of it is conditional on
    told_readouts: bool = False  # and the noise variance
    needs_link: bool = False
    own_activation: bool = False  # on an index problem, it keeps its activation instead of taking the link


def _on_cpu(path: str, cost: _cost.Model, dtype: str = "float64", needs_link: bool = False) -> Method:
    return Method(path, cost, dtype=dtype, on_device=False, needs_link=needs_link)


def _theory(name: str) -> Method:
    return Method(f"evaluation._analyses._theories:{name}", kind="analysis", dtype="float64", on_device=False)


_STUDENT = Method("baselines:BayesianStudent", _cost.bayesian_student, note="told only the activation")
METHODS = {
    "hmc": Method("", _cost.sampler(7000), "sampler"),
    "nuts": Method("", _cost.sampler(20_000), "sampler"),
    "mclmc": Method("", _cost.sampler(4000), "sampler"),
    "ridge": _on_cpu("baselines:Ridge", _cost.moments(8)),
    "random-features": _on_cpu("baselines:RandomFeatures", _cost.wide_ridge),
    "kernel-ridge": _on_cpu("baselines:KernelRidge", _cost.wide_ridge),
    "sgd": Method("baselines:SGD", _cost.mini_batch),
    "adam": Method("baselines:Adam", _cost.mini_batch),
    "spectral": _on_cpu("baselines:Spectral", _cost.moments(40), "float32"),
    "tensor": _on_cpu("baselines:Tensor", _cost.tensor, "float32"),
    "bayesian-student": replace(
        _STUDENT, told_readouts=True, note="told the activation, the readouts and the noise variance"
    ),
    "bayesian-student-blind": _STUDENT,
    "gamp": _on_cpu("baselines:GAMP", _cost.moments(100), "float32", needs_link=True),
    "gradient-descent": Method("baselines:GradientDescent", _cost.full_batch, own_activation=True),
    "spherical-sgd": Method("baselines:SphericalSGD", _cost.moments(8), dtype="float64"),
    "giant-step": Method("baselines:GiantStep", _cost.giant_step, own_activation=True),
    "mean-field": Method("baselines:MeanField", _cost.full_batch),
    "harmonic-ridge": _on_cpu("baselines:HarmonicRidge", _cost.dense_kernel, needs_link=True),
    "width": Method("evaluation._analyses._width:Width", kind="analysis"),
    "first-hit": Method("evaluation._analyses._first_hit:FirstHit", kind="analysis", dtype="float64"),
    "overlap-theory": _theory("OverlapTheory"),
    "dmft": _theory("Dmft"),
    "descent-threshold": _theory("DescentThreshold"),
    "giant-step-theory": _theory("GiantStepTheory"),
    "population": _theory("Population"),
}


def method_name(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f'Each method needs one name, as in name = "adam", not {given!r}.')
    return given.strip() if ":" in given else choice("method", given, METHODS, "Or your own as module:Class.")


def lookup(name: str) -> Method:
    """A name that is not registered is the path of a user's estimator."""
    return METHODS.get(name) or Method(name, _cost.moments(8), dtype=None)
