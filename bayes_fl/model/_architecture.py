"""An architecture is a function of weights and inputs. Here is what all share, and the user's own.

An architecture is hashable and holds no data, so it is a static argument of compiled code.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_fl.numerics import BLOCK, Array
from bayes_fl.utils import InputError, fine_hash, whole

if TYPE_CHECKING:
    from bayes_fl.model._gradient import Gradient, Misfits

_PROBES = 8  # inputs on which a user's function is checked
_PRIOR_DRAWS = 8  # over which the outputs' variance is measured


class AnyArchitecture:
    """A subclass defines `forward`, and may replace the rest by something faster."""

    def forward(self, weights: Any, X: Array) -> Array:
        """Return the outputs on JAX, with the shape (sample,) or (sample, output)."""
        raise NotImplementedError

    def gradient(self, weights: Any, misfits: "Misfits") -> "Gradient":
        """Return the summed misfit on the data, with its gradient in the weights."""
        raise NotImplementedError

    def output(self, weights: Any, X: np.ndarray) -> np.ndarray:
        """Return the outputs in float64, for any number of inputs."""
        raise NotImplementedError


def outputs_by_blocks(
    forward: Callable[[Any, Array], Array], weights: Any, X: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Return the outputs, each of this `shape`, of a function that runs on NumPy in float64."""
    outputs = np.empty((len(X), *shape))
    for first in range(0, len(X), BLOCK):
        block = slice(first, first + BLOCK)
        outputs[block] = forward(weights, X[block].astype(float))
    return outputs


class Architecture(AnyArchitecture):
    """A network of your own: any JAX function, with a Gaussian prior on its weights.

    The function is checked at once, on a draw from the prior.

    Args:
        apply: `apply(weights, X)` gives a value or a vector for each sample along the first axis
            of X. It must treat each sample by itself, and use no random numbers.
        prior_sd: A tree of arrays with the shapes of the weights, such as a dict. Each weight's
            prior is normal, with the mean 0 and this standard deviation.
        input_shape: The shape of one sample: d or (d,) for a vector, (tokens, d) for a sequence.

    Attributes:
        output_shape: () for one output, and otherwise (outputs,).
    """

    def __init__(
        self, apply: Callable[[Any, Array], Array], prior_sd: Any, input_shape: int | Sequence[int]
    ) -> None:
        if not callable(apply):
            raise InputError(f"apply must be a function apply(weights, X), not {apply!r}.")
        self.apply = apply
        self._prior = _checked_prior(prior_sd)
        self.input_shape = _checked_shape(input_shape)
        outputs = self._probed()
        self.output_shape = outputs.shape[1:]
        self._values = fine_hash(outputs)
        self._require_usable(outputs)

    @property
    def name(self) -> str:
        """What results call it."""
        return f"custom {getattr(self.apply, '__name__', type(self.apply).__name__)}"

    @property
    def prior_sd(self) -> Any:
        """The tree of the weights' standard deviations."""
        return self.as_tree(self._sds)

    @cached_property
    def _prior(self) -> tuple[list[np.ndarray], Any]:
        """The prior's arrays and the structure of their tree. A subclass may give `prior_sd`."""
        return _checked_prior(self.prior_sd)

    @property
    def _sds(self) -> list[np.ndarray]:
        return self._prior[0]

    @property
    def _tree(self) -> Any:
        return self._prior[1]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its outputs and its prior, since both can change under one name."""
        sizes = [*self.input_shape, *self.output_shape, *(sd.size for sd in self._sds)]
        return self._values + fine_hash(np.concatenate([sizes, *map(np.ravel, self._sds)]))

    def as_tree(self, arrays: Sequence[Array]) -> Any:
        """Return the weights whose leaves, in JAX's order, are these `arrays`."""
        return self._tree.unflatten(arrays)

    def as_arrays(self, weights: Any) -> list[np.ndarray]:
        """Return the leaves of a user's `weights` in float64, once they are known to fit."""
        try:
            arrays = [np.array(leaf, dtype=float) for leaf in self._tree.flatten_up_to(weights)]
        except (ValueError, TypeError) as error:
            raise InputError(f"The weights must be a tree like prior_sd: {error}") from error
        for array, sd in zip(arrays, self._sds, strict=True):
            if array.shape != sd.shape:
                raise InputError(f"A weight has the shape {array.shape}, but its prior {sd.shape}.")
            if not np.isfinite(array).all():
                raise InputError("A network's weights must be finite.")
        return arrays

    def draw_weights(self, rng: np.random.Generator) -> Any:
        """Return a draw from the prior, with the random numbers of `rng`."""
        return self.as_tree([sd * rng.standard_normal(sd.shape) for sd in self._sds])

    def forward(self, weights: Any, X: Array) -> Array:
        """Return the outputs for these `weights` on JAX. A lone output has no axis of its own."""
        import jax

        with jax.numpy_rank_promotion("allow"):  # as in X @ W + b
            outputs = self.apply(weights, X)
        return outputs[:, 0] if np.shape(outputs)[1:] == (1,) else outputs

    def gradient(self, weights: Any, misfits: "Misfits") -> "Gradient":
        """Return the sum of the `misfits` with its gradient in the `weights`, by autodiff."""
        from bayes_fl.model._gradient import autodiff_gradient

        return autodiff_gradient(self.forward, self.input_shape, weights, misfits)

    def output(self, weights: Any, X: np.ndarray) -> np.ndarray:
        """Return the outputs for these `weights` in float64, for any number of inputs."""
        import jax

        outputs = np.empty((len(X), *self.output_shape))
        with jax.enable_x64(True):
            for first in range(0, len(X), BLOCK):
                # A short block repeats its samples, so that one shape is compiled.
                count = min(BLOCK, len(X) - first)
                block = X[first + np.arange(BLOCK) % count].astype(float)
                outputs[first : first + count] = np.asarray(_compiled(self)(weights, block))[:count]
        return outputs

    @cached_property
    def power(self) -> float:
        """The mean square of an output under the prior, on inputs from N(0, I)."""
        rng = np.random.default_rng(0)
        X = rng.standard_normal((BLOCK, *self.input_shape))
        outputs = [self.output(self.draw_weights(rng), X) for _ in range(_PRIOR_DRAWS)]
        return float(np.mean(np.square(outputs)))

    def require_unchanged(self) -> None:
        """Refuse a function that has changed, since compiled code would still hold the old one."""
        if fine_hash(self._probed()) != self._values:
            raise InputError(
                f"The architecture {self.name!r} has changed since it was made, perhaps through a "
                "global or an attribute that it reads. Restore that, or make it again."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Architecture) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        weights = sum(sd.size for sd in self._sds)
        return f"Architecture({self.name!r}, {weights:,} weights, input_shape={self.input_shape})"

    @property
    def _identity(self) -> tuple[Any, ...]:
        return type(self), self.apply, self._tree, self.fingerprint

    def _probe(self) -> tuple[Any, np.ndarray]:
        """Return the weights and the inputs at which the function is checked."""
        rng = np.random.default_rng(0)
        return self.draw_weights(rng), rng.standard_normal((_PROBES, *self.input_shape))

    def _probed(self, X: np.ndarray | None = None) -> np.ndarray:
        """Return the outputs at the probe's weights, from the function as it is now."""
        import jax

        weights, usual = self._probe()
        X = usual if X is None else X
        try:
            with jax.enable_x64(True), jax.debug_nans(False):
                outputs = np.asarray(jax.jit(lambda *given: self.forward(*given))(weights, X))
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            shapes = jax.tree.map(np.shape, weights)
            raise InputError(
                f"apply(weights, X) failed with {cause.removesuffix('.')}. It must be a JAX "
                f"function of weights with the shapes of prior_sd, here {shapes}, and of a batch "
                f"of samples of input_shape, here X of shape {X.shape}."
            ) from error
        is_real = outputs.dtype.kind == "f"
        if not is_real or outputs.ndim > 2 or outputs.shape[:1] != (len(X),) or not outputs.size:
            raise InputError(
                f"For {len(X)} samples, apply must return real numbers of shape ({len(X)},) or "
                f"({len(X)}, outputs), but returned {outputs.dtype} of shape {outputs.shape}."
            )
        return outputs

    def _require_usable(self, outputs: np.ndarray) -> None:
        """Refuse a function that is not finite, that mixes samples, or that cannot be learned."""
        import jax

        if not np.isfinite(outputs).all():
            raise InputError("apply returned values that are not finite, on a draw from the prior.")
        weights, X = self._probe()
        # Fewer samples in another order show whatever depends on the others, or on a position.
        some = [5, 2, 3]
        if not np.allclose(
            self._probed(X[some]), outputs[some], 1e-4, 1e-5 * np.abs(outputs).max()
        ):
            raise InputError(
                "apply mixes the samples: an output changed with the other rows of X. Look for a "
                "mean, a softmax or a batch normalisation over the first axis."
            )
        with jax.enable_x64(True), jax.debug_nans(False):
            slopes = jax.jit(jax.grad(lambda at: (self.forward(at, X) ** 2).sum()))(weights)
        sizes = [np.abs(leaf).max() for leaf in jax.tree.leaves(slopes)]
        if not np.isfinite(sizes).all():
            raise InputError("The gradient of apply is not finite, on a draw from the prior.")
        if not any(sizes):
            raise InputError("The gradient of apply is 0 in every weight, so none can be learned.")


def weight_names(weights: Any) -> list[str]:
    """Return what a file calls each array of this tree: `weights`, and then its path."""
    import jax

    leaves = jax.tree.leaves_with_path(weights)
    paths = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves)
    return [f"weights.{path}" if path else "weights" for path in paths]


@lru_cache(maxsize=64)
def _compiled(architecture: Architecture) -> Callable[[Any, Array], Array]:
    import jax

    return jax.jit(architecture.forward)


def _checked_prior(prior_sd: Any) -> tuple[list[np.ndarray], Any]:
    """Return the leaves as arrays of float64, and the structure of their tree."""
    import jax

    leaves, tree = jax.tree.flatten_with_path(prior_sd)
    sds = []
    for path, leaf in leaves:
        sd = np.asarray(leaf)
        if sd.dtype.kind not in "iuf" or not sd.size or not np.all((sd > 0) & (sd < math.inf)):
            raise InputError(
                f"prior_sd{jax.tree_util.keystr(path)} must be an array of finite numbers above 0, "
                "with the shape of its weights. Keep a fixed weight inside apply."
            )
        sds.append(sd.astype(float))
    if sum(sd.size for sd in sds) < 2:
        raise InputError(
            "prior_sd must have at least two weights. Give each array the shape of its weights, "
            "as in numpy.full((k, d), d**-0.5)."
        )
    return sds, tree


def _checked_shape(given: Any) -> tuple[int, ...]:
    sizes = given if isinstance(given, list | tuple) and given else [given]
    return tuple(whole("Each size of input_shape", size) for size in sizes)
