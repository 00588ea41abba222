"""Calling a user's activation, and refusing one that would give wrong results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_fl.numerics import Array, quadrature
from bayes_fl.utils import InputError, fine_hash, once, probes

Function = Callable[[Array], Array]


def call_own(function: Function, z: Array) -> Array:
    """Its values in the type of `z`. Its own `jax.jit` is bypassed, since that would keep an old value of a global."""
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
    """A function with only a `custom_vjp`, given the forward derivative that we use. Elementwise, the two are equal."""

    function: Function

    def __call__(self, z: Array) -> Array:
        import jax

        def rule(tangent: Array, value: Array, z: Array) -> Array:
            return tangent * jax.vjp(self.function, z)[1](jax.numpy.ones_like(value))[0]

        wrapped = jax.custom_jvp(lambda z: self.function(z))
        wrapped.defjvps(rule)
        return wrapped(z)


def examine(name: str, function: Function) -> tuple[Function, str]:
    """The function in the form to call, and a hash of its values and slopes."""

    def hashed(form: Function) -> tuple[Function, str]:
        with np.errstate(all="ignore"):
            return form, fine_hash(_values_and_slopes(name, form, probes()))

    def either() -> tuple[Function, str]:
        try:
            return hashed(function)
        except InputError as error:
            if "custom_vjp" not in str(error.__cause__):
                raise
            return hashed(_ByReverseMode(function))

    return once(id(function), either)


def _values_and_slopes(name: str, function: Function, z: np.ndarray) -> np.ndarray:
    import jax

    with jax.enable_x64(z.dtype == np.float64), jax.debug_nans(False), jax.debug_infs(False):
        try:
            return np.array(jax.jvp(partial(call_own, function), (z,), (np.ones_like(z),)))
        except Exception as error:
            raise _untraceable(name, error) from error


def _untraceable(name: str, error: Exception) -> InputError:
    return InputError(
        f"The activation {name!r} must map a JAX array to one of the same shape, in a way that JAX can differentiate "
        f"({type(error).__name__}: {str(error).partition(chr(10))[0]}). "
        "Write it with jax.numpy in place of numpy, and jax.numpy.where in place of if."
    )


def require_valid(name: str, function: Function) -> None:
    """It must act on each number alone, and have a finite variance and a finite slope."""
    import jax

    z = probes()
    whole = _values_and_slopes(name, function, z)
    for part in (z.reshape(32, 32), z[:1], z[:6].reshape(1, 2, 3), z[:1000].reshape(-1, 1)):
        found = _values_and_slopes(name, function, part)[0].ravel()
        if not np.allclose(
            found,
            whole[0, : part.size],
            rtol=1e-5,
            atol=1e-6 * np.nanmax(np.abs(found), initial=0),
            equal_nan=True,
        ):
            raise InputError(
                f"The activation {name!r} is not elementwise: its value at a number depends on the others."
            )
    try:
        jax.eval_shape(partial(call_own, function), jax.ShapeDtypeStruct((2, 3), np.float32))
    except Exception as error:
        raise _untraceable(name, error) from error
    # Round numbers are where a formula divides by 0, and 0 itself is met in every fit.
    for points in (
        np.append(np.arange(-64, 65) / 8, z),
        np.append(np.arange(-64, 65) / 8, z).astype(np.float32),
    ):
        for what, values in zip(
            ("value", "derivative"), _values_and_slopes(name, function, points), strict=True
        ):
            if (bad := points[~np.isfinite(values)]).size:
                raise InputError(
                    f"The activation {name!r} must be finite, with a finite derivative, but in {points.dtype} "
                    f"its {what} at z = {bad[np.abs(bad).argmin()]:.3g} is not. "
                    "Smooth it there, or guard its input with jax.numpy.where."
                )
    powers, plain = [], []
    for nodes, weights in map(quadrature, (0.004, 0.0013, 0.0007)):
        with jax.debug_nans(False), np.errstate(over="ignore"):
            squares, inner = call_own(function, nodes) ** 2, np.abs(nodes) < 11
        powers += [weights @ squares, weights[inner] @ squares[inner]]
        plain.append(squares[inner].mean())  # without the weights, which would hide a pole far out
    if not (max(powers) <= 1.02 * min(powers) and max(plain) <= 1.1 * min(plain)):
        raise InputError(
            f"The activation {name!r} has no finite variance for a normal input, or one that cannot be integrated: "
            "it has a pole or a very narrow spike, or grows too fast."
        )
