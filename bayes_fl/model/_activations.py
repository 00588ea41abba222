"""Activations that run on NumPy and on JAX, and their Gaussian moments."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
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
_ELSEWHERE = (
    {"swish": "silu", "logistic": "sigmoid", "identity": "linear"}
    | {
        name: f"jax.numpy:{name}"
        for name in ("sign", "abs", "cos", "sinh", "arcsinh", "arctan", "exp")
    }
    | {
        name: f"jax.nn:{name}"
        for name in ("elu", "selu", "celu", "relu6", "leaky_relu", "mish", "softplus")
    }
    | {
        name: f"jax.nn:{name}"
        for name in ("soft_sign", "hard_tanh", "hard_sigmoid", "hard_silu", "log_sigmoid")
    }
)

NEGLIGIBLE_TAIL = 1e-6  # the share of the nonlinear power that a Hermite series may leave out
_BLOCK = 4096
_FINE_STEP = 0.004
_SERIES = "hermite:"  # followed by the coefficients of the monic He_1, He_2, ...
_MAX_TERMS = 12


@dataclass(frozen=True)
class Activation:
    """s(z) - slope z, where s is the built-in `name` or the user's JAX `function`. Hashable, for jit."""

    name: str
    function: Callable[[Array], Array] | None = field(default=None, compare=False)
    slope: float = 0.0
    # A user's function can change with a global or an attribute, so caches and compiled code go by its values.
    values: str = ""
    identity: int = 0

    def __call__(self, z: Array) -> Array:
        if self.function is None and self.name in _BUILT_IN:
            value = _BUILT_IN[self.name](z, z.__array_namespace__())
        elif self.function is None:
            value = monic_series(map(float, self.name.split(":")[1:]), z)
        else:
            value = call_own(self.function, z)
        return value - self.slope * z if self.slope else value

    def standardised(self, z: Array) -> Array:
        """With the mean 0 and the variance 1 on a standard normal variable, as an inner layer has it."""
        return (self(z) - float(self.hermite[0])) * self.variance**-0.5

    def in_blocks(self, z: np.ndarray) -> np.ndarray:
        """Its values at arrays of ever new shapes, for each of which JAX would compile a user's function again."""
        if self.function is None:
            return self(z)
        import jax

        blocks = np.concatenate([z.ravel(), np.zeros(-z.size % _BLOCK)]).reshape(-1, _BLOCK)
        with jax.enable_x64(True):
            values = [np.asarray(_compiled(self)(block)) for block in blocks]
        return np.concatenate(values)[: z.size].reshape(z.shape)

    def derivative(self, z: Array, order: int = 1) -> Array:
        import jax

        if isinstance(z, np.ndarray):
            with jax.enable_x64(True):
                return np.asarray(_compiled_derivative(self, order)(z))
        lower = self if order == 1 else lambda z: self.derivative(z, order - 1)
        return jax.jvp(lower, (z,), (jax.numpy.ones_like(z),))[1]

    def require_unchanged(self) -> None:
        if (
            self.function is not None
            and self.values
            and examine(self.name, self.function)[1] != self.values
        ):
            raise InputError(
                f"The activation {self.name!r} has changed since this network or result was made, "
                "perhaps through a global or an attribute that it reads. Restore that, or make it again."
            )

    def __repr__(self) -> str:
        return f"Activation({self.name!r}{', linear part removed' if self.slope else ''})"

    @cached_property
    def hermite(self) -> np.ndarray:
        """The coefficients c_l on the orthonormal Hermite polynomials."""
        return hermite_coefficients(self, np.ones(()), _FINE_STEP)

    @cached_property
    def variance(self) -> float:
        return float(np.sum(self.hermite[1:] ** 2))

    @cached_property
    def is_steep(self) -> bool:
        """Whether its series leaves out power that matters, as it does at a jump or a kink."""
        squares = self.hermite**2
        nonlinear = squares[2:].sum()
        return bool(squares[-2:].sum() > NEGLIGIBLE_TAIL * nonlinear > 0)

    @cached_property
    def mean_square_derivative(self) -> float:
        """E s'(z)^2 = sum_l l c_l^2."""
        return float(np.arange(self.hermite.size) @ self.hermite**2)

    @cached_property
    def fingerprint(self) -> str | None:
        """A user's function can change under its name, so results also go by this. It leaves out the slope."""
        return None if self.function is None else values_hash(Activation(self.name, self.function))

    @cached_property
    def is_odd(self) -> bool:
        return bool(np.sum(self.hermite[::2] ** 2) < 1e-20 * np.sum(self.hermite**2))

    def scaled_hermite(self, norms: np.ndarray) -> np.ndarray:
        """The coefficients of z -> s(r z) for each r in `norms`."""
        smooth = self.function is None and self.name != "relu" and norms.max(initial=0) < 4
        return hermite_coefficients(self, norms, 0.06 if smooth else _FINE_STEP)


@lru_cache(maxsize=64)
def _compiled(activation: Activation) -> Callable[[Array], Array]:
    import jax

    return jax.jit(lambda z: activation(z))


@lru_cache(maxsize=64)
def _compiled_derivative(activation: Activation, order: int) -> Callable[[Array], Array]:
    import jax

    return jax.jit(lambda z: activation.derivative(z, order))


ActivationLike = str | Callable[[Array], Array]


def get_activation(spec: ActivationLike, remove_linear: bool = False) -> Activation:
    """The activation for a name, `hermite:c1:c2:...`, a `package.module:function` path or a JAX function."""
    if isinstance(spec, Activation):
        spec.require_unchanged()
        activation = spec
    elif callable(spec):
        activation = _own(f"custom {getattr(spec, '__name__', 'function')}", spec)
    elif not isinstance(spec, str):
        raise InputError(f"activation must be a name or a function, not {spec!r}.")
    elif ":" in spec and not spec.strip().lower().startswith(_SERIES):
        activation = _own(spec.strip(), import_object("activation", spec))
    else:
        activation = _named(spec)
    return _without_linear_part(activation) if remove_linear else activation


@lru_cache(maxsize=64)
def _named(spec: str) -> Activation:
    if ":" in spec:
        return _usable(Activation(_SERIES + spell(coefficients_in(spec, range(1, _MAX_TERMS + 1)))))
    spelled = spec.strip().lower().replace("-", "_")
    for closest in difflib.get_close_matches(spelled, [*_BUILT_IN, *_ELSEWHERE], n=1):
        if closest in _ELSEWHERE:
            raise InputError(
                f"Unknown activation {spec!r}. For {closest}, write {_ELSEWHERE[closest]!r}. "
                f"The built-in ones are: {', '.join(_BUILT_IN)}."
            )
    return Activation(
        choice(
            "activation", spec, _BUILT_IN, "Or hermite:c1:c2:..., or your own as module:function."
        )
    )


def _own(name: str, function: Callable[[Array], Array]) -> Activation:
    form, values = examine(name, function)
    return _usable(Activation(name, form, values=values, identity=id(function)))


@lru_cache(maxsize=64)
def _usable(activation: Activation) -> Activation:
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
    return replace(activation, slope=activation.slope + (float(c[1]) if abs(c[1]) > 1e-12 else 0.0))


def canonical_activation(what: str, spec: ActivationLike) -> ActivationLike:
    """One spelling for each name; a function stays as it is."""
    return get_activation(spec).name if isinstance(spec, str) else spec


def is_built_in(name: str) -> bool:
    """Whether the activation of this canonical name can be built without anyone's code."""
    return name in _BUILT_IN or name.startswith(_SERIES)


def coefficients_in(spec: str, counts: range) -> tuple[float, ...]:
    """The numbers after the name in `name:a:b`."""
    try:
        values = tuple(map(float, spec.split(":")[1:]))
    except ValueError:
        values = ()
    if (
        len(values) not in counts
        or not any(values)
        or not all(abs(value) < 1e6 for value in values)
    ):
        count = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        raise InputError(
            f"{spec!r} needs {count} numbers after its name, between colons, under 1e6 and not all 0."
        )
    return values


def spell(values: tuple[float, ...]) -> str:
    return ":".join(repr(value).removesuffix(".0") for value in values)
