"""What a user asks of `infer`: the network to fit, and the settings of the run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayes_fl.inference.tables import Data
from bayes_fl.likelihood import (
    Likelihood,
    Softmax,
    canonical_likelihood,
    get_likelihood,
    is_built_in_likelihood,
)
from bayes_fl.mcmc import ChainOptions, chain_count
from bayes_fl.model import (
    Activation,
    ActivationLike,
    canonical_activation,
    canonical_inner,
    canonical_readout,
    get_activation,
    readout_values,
)
from bayes_fl.utils import InputError, checked, flag, known_keys, listed, plain, positive, whole

POOLED_PROBES = 64  # rows over which the scatter between the chains' predictions is averaged
FREE = ("budget", "min_ess", "max_rhat")  # a run that resumes may change these options
_KEPT = ("chains", "dtype", "probes")  # and has these from its checkpoint, unless they are given
# The defaults of a `Model`.
_WITH_WIDTH: dict[str, Any] = {"activation": "tanh2", "inner": (), "varying_noise": False}
_FOR_TABLES: dict[str, Any] = {"activation": "gelu", "inner": (24, 24), "width": 24}
_ROWS_OF_A_CLASS = 2  # the fewest on average, below which the labels are no classes
_NAMES = ["sampler", "chains", "min_ess", "max_rhat", "budget", "dtype", "max_draws", "seed"]


def _readouts(what: str, given: Any, width: int | None) -> tuple[float, ...]:
    if width is None:
        raise InputError("Give the width with the readouts.")
    law = canonical_readout(what, given, width)
    values = tuple(readout_values(law, width).tolist()) if isinstance(law, str) else law
    if len(values) != width:
        raise InputError(f"{len(values)} readouts were given, but the width is {width}.")
    if not all(values):
        raise InputError("A readout of 0 adds nothing. Leave it out, and lower the width.")
    return values


def _built_in_likelihood(what: str, given: object) -> str:
    canonical_likelihood(what, given)
    name = get_likelihood(given).name
    if not is_built_in_likelihood(name):
        raise InputError(
            "A Model rescales its labels, so it takes only our likelihoods. "
            "For one of your own, give `infer` a NumPyro function."
        )
    return name


@dataclass(frozen=True)
class Model:
    """y = sum_i readouts[i] activation(w_i . x + b_i) + intercept + noise.

    What is None is inferred. Several targets, or the classes of a softmax, share the hidden units,
    and each has its own readouts and intercept.

    `Model()` is the network for a table of which nothing is known: three hidden layers of 24 GeLU
    units, and a noise that depends on the inputs. With a `width` it has only what you ask for.

    Args:
        width: The number of units in the last hidden layer.
        activation: A built-in name, a `package.module:function` path or a JAX function. With a
            `width` the default is `tanh2`.
        readouts: `width` numbers in the units of y, or a law such as `power:1`, of unit norm.
            Otherwise their scales fall as i^-beta, and beta is inferred too. They can be given
            only for one output, and neither they nor beta go with `inner` or `varying_noise`.
        noise_var: The variance of the label noise, in the units of y squared. A given one holds
            for every target. Otherwise each target has its own.
        remove_linear: Use activation(z) - c_1 z, which has no linear Hermite coefficient.
        likelihood: `gaussian`; `student-t:NU`, whose `noise_var` is the square of its scale;
            for two classes, `logistic` or `sign`, which is the probit model; or `softmax` for any
            number of classes. With classes the output is divided by sqrt(`noise_var`), which is
            then 1 unless it is given.
        inner: The widths of one or two hidden layers between x and the last one.
        varying_noise: Whether the size of the noise depends on the inputs, through a second set of
            readouts. `noise_var` in the result is then its mean over some rows.
    """

    width: int = checked(whole, 1, 10**4, default=None)
    activation: ActivationLike = checked(canonical_activation, default=None)
    readouts: str | Sequence[float] | np.ndarray | None = checked(
        _readouts, default=None, given=("width",)
    )
    noise_var: float | None = checked(positive, default=None)
    _: KW_ONLY
    remove_linear: bool = checked(flag, default=False)
    likelihood: str = checked(_built_in_likelihood, default="gaussian")
    inner: Sequence[int] = checked(canonical_inner, default=None)
    varying_noise: bool = checked(flag, default=None)

    def __post_init__(self) -> None:
        is_noise_inferred = self.noise_var is None and not likelihood_of(self).has_classes
        defaults = _WITH_WIDTH if self.width else _FOR_TABLES | {"varying_noise": is_noise_inferred}
        for name, default in defaults.items():
            if getattr(self, name) is None:
                vars(self)[name] = default  # it is frozen
        activation_of(self)  # refuses one that cannot be used
        if self.varying_noise and not is_noise_inferred:
            raise InputError("varying_noise is inferred, so it goes with no noise_var or classes.")
        if is_layered(self) and self.readouts is not None:
            raise InputError("Given readouts go with neither inner layers nor varying_noise.")
        if isinstance(likelihood_of(self), Softmax) and self.readouts is not None:
            raise InputError(
                "Given readouts are for one output, and 'softmax' has one for each class. Leave "
                "them out, and they are inferred."
            )
        if likelihood_of(self).has_classes and self.readouts is not None and self.noise_var is None:
            raise InputError(
                "For two classes the noise is not inferred, so give noise_var with the readouts."
            )


def is_layered(model: Model) -> bool:
    """Return whether it has the Bayesian student's prior, and not a power law of readouts."""
    return bool(model.inner) or model.varying_noise


def likelihood_of(model: Model) -> Likelihood:
    """Return the likelihood that the model names."""
    return get_likelihood(model.likelihood)


def outputs_of(model: Model, data: Data) -> tuple[int, ...]:
    """Return the shape of the network's output for one row, or refuse labels that do not suit."""
    if data.classes:
        return _class_outputs(model, data.classes, len(data.y))
    if data.targets and model.readouts is not None:
        raise InputError(
            f"Given readouts are for one target, but y has {len(data.targets):,}. Leave them out, "
            "and they are inferred."
        )
    return data.y.shape[1:]


def _class_outputs(model: Model, classes: tuple[Any, ...], rows: int) -> tuple[int, ...]:
    count = len(classes)
    named = listed([repr(name) for name in classes])
    if count > 2 and rows < _ROWS_OF_A_CLASS * count:
        raise InputError(
            f"The likelihood {model.likelihood!r} is for classes, but the target has {count:,} "
            f"different values in {rows:,} rows: {named}. For a quantity, use 'gaussian'."
        )
    if isinstance(likelihood_of(model), Softmax):
        return (count,)
    if count > 2:
        raise InputError(
            f"This likelihood is for two classes, but the target has {count:,}: {named}. Use the "
            "likelihood 'softmax'. If one of them marks a missing label, empty those cells."
        )
    return ()


def activation_of(model: Model) -> Activation:
    """Return the activation that the model names."""
    return get_activation(model.activation, model.remove_linear)


def settings_of(model: Model) -> dict[str, Any]:
    """Return the model as JSON values. A user's function is known by its name and two hashes."""
    activation = activation_of(model)
    settings = vars(model) | {
        "activation": activation.name,
        "remove_linear": bool(activation.slope),
    }
    if not is_layered(model):
        del settings["inner"], settings["varying_noise"]
    if activation.fingerprint:
        settings |= {"fingerprint": activation.fingerprint, "values": activation.values}
    return plain(settings)


@dataclass(frozen=True, kw_only=True)
class InferOptions(ChainOptions):
    """`infer` documents the fields that it takes.

    Attributes:
        probes: The number of rows at which the chains' predictions are compared.
        goal: A run that has not converged may end early once its `parameters` are known not to
            converge, or once its `predictions` have converged, or else spends its `whole budget`.
        tries_float32: Whether to give way to float64 if the noise proves too small.
    """

    chains: int = checked(chain_count, default=4)
    # A log likelihood has no natural zero, so the ESS alone sets the precision.
    rtol: float | None = None
    min_ess: float = checked(positive, default=100.0)
    keep_weights: bool = True
    max_draws: int = checked(whole, 100, default=500)
    seed: int = checked(whole, 0, 2**63 - 1, default=0)
    probes: int = POOLED_PROBES
    tries_float32: bool = False
    goal: str = "parameters"

    def __post_init__(self) -> None:
        super().__post_init__()
        # Thinning leaves as few as half of max_draws, and an estimate of the ESS scatters.
        needed = math.ceil(4 * self.min_ess / self.chains)
        if self.max_draws < needed:
            raise InputError(
                f"An ESS of {self.min_ess:g} needs max_draws of at least {needed:,}, "
                "or more chains."
            )

    @property
    def stops_early(self) -> bool:
        """Whether the run may end once more draws would not change its verdict."""
        is_usual = self.min_ess <= InferOptions.min_ess and self.max_rhat >= InferOptions.max_rhat
        return is_usual and self.goal != "whole budget"

    def settings(self) -> dict[str, Any]:
        """Return those that a user can set."""
        return {name: getattr(self, name) for name in _NAMES}


def checked_options(given: dict[str, Any], stored: Mapping[str, Any] | None = None) -> InferOptions:
    """Return the options. One that is None has its default, or its value in `stored`."""
    known = known_keys("option", given, _NAMES)
    named = {name: value for name, value in known.items() if value is not None}
    kept = {name: stored[name] for name in _KEPT if name in stored} if stored else {}
    return InferOptions(**kept | named)
