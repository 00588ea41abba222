"""Calling a user's activation, and refusing one that would give wrong results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_fl.numerics import Array, quadrature
from bayes_fl.utils import InputError, fine_hash, once, probes

Function = Callable[[Array], Array]

_STEPS = (0.004, 0.0013, 0.0007)  # of quadratures, which disagree if they meet a pole
_ROUND_NUMBERS = np.arange(-64, 65) / 8  # where a formula may divide by 0; every fit meets 0


def call_own(function: Function, z: Array) -> Array:
    """Return the function's values, as the same kind of array as `z`.

    Its own `jax.jit` is bypassed, since that would keep an old value of a global.
    """
    import jax

    if isinstance(z, np.ndarray):
        with jax.enable_x64(True):
            return np.asarray(call_own(function, jax.numpy.asarray(z)))
    with jax.disable_jit(), jax.numpy_rank_promotion("allow"):
        value = jax.numpy.asarray(function(z))
    if value.shape != z.shape or value.dtype.kind == "c":
        raise TypeError(
            f"it gave {value.dtype} of shape {value.shape} for real numbers of shape {z.shape}"
        )
    return value.astype(jax.numpy.result_type(z, float))


@dataclass(frozen=True)
class _ByReverseMode:
    """A function with a `custom_vjp`, given a forward derivative. Elementwise, they are equal."""

    function: Function

    def __call__(self, z: Array) -> Array:
        import jax

        def rule(tangent: Array, value: Array, z: Array) -> Array:
            return tangent * jax.vjp(self.function, z)[1](jax.numpy.ones_like(value))[0]

        wrapped = jax.custom_jvp(lambda z: self.function(z))
        wrapped.defjvps(rule)
        return wrapped(z)


def examine(name: str, function: Function) -> tuple[Function, str]:
    """Return the function in the form to call, and a hash of its values and slopes."""
    return once(id(function), partial(_examine, name, function))


def _examine(name: str, function: Function) -> tuple[Function, str]:
    try:
        with np.errstate(all="ignore"):
            return function, fine_hash(_values_and_slopes(name, function, probes()))
    except InputError as error:
        if "custom_vjp" not in str(error.__cause__) or isinstance(function, _ByReverseMode):
            raise
        return _examine(name, _ByReverseMode(function))


def _values_and_slopes(name: str, function: Function, z: np.ndarray) -> np.ndarray:
    """Return the values and the slopes at z, stacked, and in the precision of z."""
    import jax

    with jax.enable_x64(z.dtype == np.float64), jax.debug_nans(False), jax.debug_infs(False):
        try:
            return np.array(jax.jvp(partial(call_own, function), (z,), (np.ones_like(z),)))
        except Exception as error:
            raise _untraceable(name, error) from error


def _untraceable(name: str, error: Exception) -> InputError:
    first_line = str(error).partition("\n")[0]
    return InputError(
        f"The activation {name!r} must map a JAX array to one of the same shape, in a way that JAX "
        f"can differentiate ({type(error).__name__}: {first_line}). Write it with jax.numpy in "
        "place of numpy, and jax.numpy.where in place of if."
    )


def require_valid(name: str, function: Function) -> None:
    """Refuse a function that mixes numbers, cannot be compiled, or is not finite."""
    import jax

    _require_elementwise(name, function)
    try:
        jax.eval_shape(partial(call_own, function), jax.ShapeDtypeStruct((2, 3), np.float32))
    except Exception as error:
        raise _untraceable(name, error) from error
    for dtype in (np.float64, np.float32):
        _require_finite(name, function, np.append(_ROUND_NUMBERS, probes()).astype(dtype))
    _require_finite_variance(name, function)


def _require_elementwise(name: str, function: Function) -> None:
    """Refuse a function whose values change when it gets fewer numbers, or another shape."""
    z = probes()
    expected, _ = _values_and_slopes(name, function, z)
    for part in (z.reshape(32, 32), z[:1], z[:6].reshape(1, 2, 3), z[:1000].reshape(-1, 1)):
        found = _values_and_slopes(name, function, part)[0].ravel()
        atol = 1e-6 * np.nanmax(np.abs(found), initial=0)
        if not np.allclose(found, expected[: part.size], rtol=1e-5, atol=atol, equal_nan=True):
            raise InputError(
                f"The activation {name!r} is not elementwise: its value at a number depends on "
                "the others."
            )


def _require_finite(name: str, function: Function, z: np.ndarray) -> None:
    values, slopes = _values_and_slopes(name, function, z)
    for what, found in {"value": values, "derivative": slopes}.items():
        faults = z[~np.isfinite(found)]
        if faults.size:
            raise InputError(
                f"The activation {name!r} must be finite, with a finite derivative, but in "
                f"{z.dtype} its {what} at z = {min(faults, key=abs):.3g} is not. Smooth it there, "
                "or guard its input with jax.numpy.where."
            )


def _require_finite_variance(name: str, function: Function) -> None:
    """Refuse a function whose mean square depends on the quadrature's step, or on its reach."""
    import jax

    weighted = []
    unweighted = []  # since the Gaussian weights would hide a pole far out
    for nodes, weights in map(quadrature, _STEPS):
        with jax.debug_nans(False), np.errstate(over="ignore"):
            squares = call_own(function, nodes) ** 2
        inner = np.abs(nodes) < 11
        weighted += [weights @ squares, weights[inner] @ squares[inner]]
        unweighted.append(squares[inner].mean())
    if not (max(weighted) <= 1.02 * min(weighted) and max(unweighted) <= 1.1 * min(unweighted)):
        raise InputError(
            f"The activation {name!r} has no finite variance for a normal input, or one that "
            "cannot be integrated: it has a pole or a very narrow spike, or grows too fast."
        )
