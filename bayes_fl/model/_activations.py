"""Activations that run on NumPy and on JAX, and their Gaussian moments.

To add a built-in one, give it a line in `_BUILT_IN`. Its derivatives and its Hermite coefficients
c_l, for which s(z) = sum_l c_l He_l(z) / sqrt(l!), follow from that.
"""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from bayes_fl.model._own_activations import call_own, examine, require_valid
from bayes_fl.numerics import Array, hermite_coefficients, monic_series
from bayes_fl.utils import InputError, choice, import_object, values_hash


def _erf(z: Array) -> Array:
    if isinstance(z, np.ndarray):
        import scipy.special

        return scipy.special.erf(z)
    import jax

    return jax.lax.erf(z)


# Each takes z and its array library, which is numpy or jax.numpy.
_BUILT_IN: dict[str, Callable[[Array, Any], Array]] = {
    "tanh": lambda z, xp: xp.tanh(z),
    "tanh2": lambda z, xp: xp.tanh(2 * z),
    "erf": lambda z, xp: _erf(z),
    "sin": lambda z, xp: xp.sin(z),
    "he2": lambda z, xp: (z * z - 1) / math.sqrt(2),
    "he3": lambda z, xp: z * (z * z - 3) / math.sqrt(6),
    "he4": lambda z, xp: (z * z * (z * z - 6) + 3) / math.sqrt(24),
    "square": lambda z, xp: z * z,
    "relu": lambda z, xp: xp.where(z > 0, z, 0),
    "gelu": lambda z, xp: z * (1 + _erf(z / math.sqrt(2))) / 2,
    "sigmoid": lambda z, xp: (1 + xp.tanh(z / 2)) / 2,  # exp(-z) would overflow
    "silu": lambda z, xp: z * (1 + xp.tanh(z / 2)) / 2,
    "linear": lambda z, xp: z,
}
ACTIVATIONS = tuple(_BUILT_IN)
# Well-known names that are not ours. Many are one letter away from another function that is.
_IN_JAX_NUMPY = "sign abs cos sinh arcsinh arctan exp"
_IN_JAX_NN = (
    "elu selu celu relu6 leaky_relu mish softplus soft_sign hard_tanh hard_sigmoid hard_silu "
    "log_sigmoid"
)
_ELSEWHERE = (
    {"swish": "silu", "logistic": "sigmoid", "identity": "linear"}
    | {name: f"jax.numpy:{name}" for name in _IN_JAX_NUMPY.split()}
    | {name: f"jax.nn:{name}" for name in _IN_JAX_NN.split()}
)

NEGLIGIBLE_TAIL = 1e-6  # the share of the nonlinear power that a Hermite series may leave out
_BLOCK = 4096  # numbers for which a user's function is compiled
_FINE_STEP = 0.004  # between the nodes of a quadrature that must resolve a kink
_COARSE_STEP = 0.06  # enough for a smooth function of a row that is not long
_SERIES = "hermite:"  # followed by the coefficients of the monic He_1, He_2, ...
_MAX_TERMS = 12
_LEAKY = "leaky_relu:"  # followed by its slope below 0
_FAMILIES = (_SERIES, _LEAKY)


@dataclass(frozen=True)
class Activation:
    """The function s(z) - slope z. It is hashable, so that compiled code can depend on it.

    Attributes:
        name: A built-in name, `hermite:c1:c2:...`, `leaky_relu:slope`, or what a user's function
            is called.
        function: The user's JAX function s, or None if the name says what s is.
        slope: The linear part that was removed.
        values: A hash of the values of the user's function. Those can change with a global or an
            attribute, so caches and compiled code go by this.
        identity: The `id` of the user's function, which need not be hashable itself.
    """

    name: str
    function: Callable[[Array], Array] | None = field(default=None, compare=False)
    slope: float = 0.0
    values: str = ""
    identity: int = 0

    def __call__(self, z: Array) -> Array:
        if self.function is not None:
            value = call_own(self.function, z)
        elif self.name in _BUILT_IN:
            value = _BUILT_IN[self.name](z, z.__array_namespace__())
        elif self.name.startswith(_LEAKY):
            leak = float(self.name.removeprefix(_LEAKY))
            value = z.__array_namespace__().where(z > 0, z, leak * z)
        else:
            value = monic_series(map(float, self.name.split(":")[1:]), z)
        return value - self.slope * z if self.slope else value

    def standardised(self, z: Array) -> Array:
        """Return its values, scaled to mean 0 and variance 1 for a standard normal z."""
        return (self(z) - float(self.hermite[0])) * self.variance**-0.5

    def in_blocks(self, z: np.ndarray) -> np.ndarray:
        """Return its values, without compiling a user's function again for each shape of z."""
        if self.function is None:
            return self(z)
        import jax

        blocks = np.concatenate([z.ravel(), np.zeros(-z.size % _BLOCK)]).reshape(-1, _BLOCK)
        with jax.enable_x64(True):
            values = [np.asarray(_compiled(self, 0)(block)) for block in blocks]
        return np.concatenate(values)[: z.size].reshape(z.shape)

    def derivative(self, z: Array, order: int = 1) -> Array:
        """Return its derivative of this order at z. The order 0 gives its values."""
        import jax

        if order == 0:
            return self(z)
        if isinstance(z, np.ndarray):
            with jax.enable_x64(True):
                return np.asarray(_compiled(self, order)(z))
        lower = partial(self.derivative, order=order - 1)
        return jax.jvp(lower, (z,), (jax.numpy.ones_like(z),))[1]

    def require_unchanged(self) -> None:
        """Refuse to go on if a user's function no longer has the values that it had."""
        if self.function is None or not self.values:
            return
        _, values = examine(self.name, self.function)
        if values != self.values:
            raise InputError(
                f"The activation {self.name!r} has changed since this network or result was made, "
                "perhaps through a global or an attribute that it reads. Restore that, or make it "
                "again."
            )

    def __repr__(self) -> str:
        return f"Activation({self.name!r}{', linear part removed' if self.slope else ''})"

    @cached_property
    def hermite(self) -> np.ndarray:
        """The coefficients c_l on the orthonormal Hermite polynomials."""
        return hermite_coefficients(self, np.ones(()), _FINE_STEP)

    @cached_property
    def variance(self) -> float:
        """The variance of s(z) for a standard normal z."""
        return float(np.sum(self.hermite[1:] ** 2))

    @cached_property
    def is_steep(self) -> bool:
        """Whether its series leaves out power that matters, as it does at a jump or a kink."""
        squares = self.hermite**2
        nonlinear = squares[2:].sum()
        return bool(squares[-2:].sum() > NEGLIGIBLE_TAIL * nonlinear > 0)

    @cached_property
    def mean_square_derivative(self) -> float:
        """The mean of s'(z)^2 for a standard normal z, which is sum_l l c_l^2."""
        return float(np.arange(self.hermite.size) @ self.hermite**2)

    @cached_property
    def fingerprint(self) -> str | None:
        """The hash of a user's function that stored results hold. It leaves out the slope."""
        return None if self.function is None else values_hash(Activation(self.name, self.function))

    @cached_property
    def is_odd(self) -> bool:
        """Whether s(-z) = -s(z)."""
        return bool(np.sum(self.hermite[::2] ** 2) < 1e-20 * np.sum(self.hermite**2))

    def scaled_hermite(self, norms: np.ndarray, biases: np.ndarray | None = None) -> np.ndarray:
        """Return the coefficients of z -> s(r z + b) for each r of `norms` and b of `biases`."""
        smooth = self.function is None and "relu" not in self.name and norms.max(initial=0) < 4
        return hermite_coefficients(self, norms, _COARSE_STEP if smooth else _FINE_STEP, biases)


@lru_cache(maxsize=128)
def _compiled(activation: Activation, order: int) -> Callable[[Array], Array]:
    """Return the activation's derivative of this order as a compiled function."""
    import jax

    return jax.jit(lambda z: activation.derivative(z, order))


ActivationLike = str | Callable[[Array], Array]


def get_activation(spec: ActivationLike, remove_linear: bool = False) -> Activation:
    """Return the activation for a name, `hermite:c1:c2:...`, `module:function` or a function."""
    if isinstance(spec, Activation):
        spec.require_unchanged()
        activation = spec
    elif callable(spec):
        activation = _own(f"custom {getattr(spec, '__name__', 'function')}", spec)
    elif not isinstance(spec, str):
        raise InputError(f"activation must be a name or a function, not {spec!r}.")
    elif ":" in spec and not spec.strip().lower().startswith(_FAMILIES):
        activation = _own(spec.strip(), import_object("activation", spec))
    else:
        activation = _named(spec)
    return _without_linear_part(activation) if remove_linear else activation


@lru_cache(maxsize=64)
def _named(spec: str) -> Activation:
    """Return the built-in activation or the Hermite series of this name."""
    if spec.strip().lower().startswith(_LEAKY):
        return Activation(_LEAKY + spell(coefficients_in(spec, range(1, 2))))
    if ":" in spec:
        coefficients = coefficients_in(spec, range(1, _MAX_TERMS + 1))
        return _usable(Activation(_SERIES + spell(coefficients)))
    spelled = spec.strip().lower().replace("-", "_")
    for closest in difflib.get_close_matches(spelled, [*_BUILT_IN, *_ELSEWHERE], n=1):
        if closest in _ELSEWHERE:
            raise InputError(
                f"Unknown activation {spec!r}. For {closest}, write {_ELSEWHERE[closest]!r}. "
                f"The built-in ones are: {', '.join(_BUILT_IN)}."
            )
    others = "Or hermite:c1:c2:..., or your own as module:function."
    return Activation(choice("activation", spec, _BUILT_IN, others))


def _own(name: str, function: Callable[[Array], Array]) -> Activation:
    """Return the activation for a user's function as it is now."""
    form, values = examine(name, function)
    return _usable(Activation(name, function=form, values=values, identity=id(function)))


@lru_cache(maxsize=64)
def _usable(activation: Activation) -> Activation:
    """Return the activation once it has passed its checks, which are made only once."""
    if activation.function is not None:
        require_valid(activation.name, activation.function)
    c = activation.hermite
    if not np.isfinite(c).all() or np.sum(c[1:] ** 2) <= 1e-20 * np.sum(c**2):
        raise InputError(
            f"The activation {activation.name!r} must be finite on [-12, 12] and not constant."
        )
    return activation


@lru_cache(maxsize=64)
def _without_linear_part(activation: Activation) -> Activation:
    c = activation.hermite
    if np.sum(c[2:] ** 2) < 1e-12 * np.sum(c**2):
        raise InputError(
            f"Nothing is left of the activation {activation.name!r} without its linear part."
        )
    linear_part = float(c[1]) if abs(c[1]) > 1e-12 else 0.0
    return replace(activation, slope=activation.slope + linear_part)


def canonical_activation(what: str, spec: ActivationLike) -> ActivationLike:
    """Return the one spelling of a name. A function stays as it is."""
    return get_activation(spec).name if isinstance(spec, str) else spec


def is_built_in(name: str) -> bool:
    """Return whether the activation of this canonical name needs no user's code."""
    return name in _BUILT_IN or name.startswith(_FAMILIES)


def needs_own_code(names: str) -> bool:
    """Return whether one of these names, between commas, is neither ours nor a known one of JAX."""
    known = {*_ELSEWHERE.values(), "jax.nn:gelu"}  # the last is an approximation of ours by tanh
    others = [name.strip() for name in names.split(",") if name.strip() not in known]
    return any(
        name.startswith("custom ") or ":" in name for name in others if not is_built_in(name)
    )


def coefficients_in(spec: str, counts: range) -> tuple[float, ...]:
    """Return the numbers after the name in `name:a:b`, whose count must be among `counts`."""
    try:
        values = tuple(map(float, spec.split(":")[1:]))
    except ValueError:
        values = ()
    are_moderate = all(abs(value) < 1e6 for value in values)
    if len(values) not in counts or not any(values) or not are_moderate:
        count = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        raise InputError(
            f"{spec!r} needs {count} numbers after its name, between colons, under 1e6 and not "
            "all 0."
        )
    return values


def spell(values: tuple[float, ...]) -> str:
    """Return the numbers as a canonical name has them, such as `1:0.5`."""
    return ":".join(repr(value).removesuffix(".0") for value in values)
