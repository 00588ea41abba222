"""The posterior of a `KnownModel`, whose prior is Gaussian and whose noise is known."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bayes_fl.density._norms import NormWhitening, has_stiff_norms, norm_whitening
from bayes_fl.density._posterior import Decoded, NetworkPosterior
from bayes_fl.density._swaps import GRADIENTS_OF_PASSES, swap_rows, swap_rows_by_passes
from bayes_fl.density._whitening import expected_whitenings, measured_whitenings
from bayes_fl.likelihood import GAUSSIAN
from bayes_fl.mcmc import KINKED, SMOOTH, StepLimits, Whitening
from bayes_fl.model import KnownModel, KnownPerceptron, Layout, ScaledModel, Weights
from bayes_fl.numerics import Blocks, block_size, second_moment, to_blocks

_SMALL = 1500  # samples
_MANY_WEIGHTS = 1000


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class GaussianPosterior(NetworkPosterior):
    """For any architecture. A record is a draw, and a position has its shape.

    Attributes:
        prior_means, prior_sds, whitenings: One for each array of the `layout`.
    """

    layout: Layout = field(metadata={"static": True})
    prior_means: list[Array]
    prior_sds: list[Array]
    whitenings: list[Whitening]

    def decode(self, position: Array) -> Decoded:
        arrays = self._arrays(position)
        triples = zip(arrays, self.prior_means, self.prior_sds, strict=True)
        squares = sum(jnp.sum(((array - mean) / sd) ** 2 - 1) for array, mean, sd in triples)
        no_shift = jnp.zeros_like(self.noise_var)
        return Decoded(self._weights(arrays), -jnp.asarray(squares) / 2, no_shift)

    def record(self, position: Array) -> Array:
        return self.layout.join(self._arrays(position))

    def position_of(self, draw: Any) -> Array:
        """Return the position whose record is this draw."""
        pairs = zip(self.whitenings, self.layout.split(draw), strict=True)
        return self.layout.join([whitening.position(array) for whitening, array in pairs])

    def placed(self, draw: np.ndarray) -> np.ndarray:
        """Return `position_of` in NumPy, in the target's precision."""
        dtype = self.data.X.dtype
        with jax.enable_x64(dtype == np.float64):
            return np.asarray(_position_of(self, draw.astype(dtype)))

    def _arrays(self, position: Array) -> list[Array]:
        pairs = zip(self.whitenings, self.layout.split(position), strict=True)
        return [whitening.values(part) for whitening, part in pairs]

    def _weights(self, arrays: list[Array]) -> Any:
        return self.architecture.as_tree(arrays)


@jax.jit
def _position_of(target: GaussianPosterior, draw: Array) -> Array:
    return target.position_of(draw)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class PerceptronPosterior(GaussianPosterior):
    """For the perceptron, whose readouts are known, and whose rows can trade places.

    Attributes:
        swaps: Whether they do, which needs one hidden layer.
        potential: Its `energy(rows)` is added. It must not depend on the order of the rows.
        norms: It follows the `whitenings`, and needs one hidden layer without biases.
    """

    readouts: Array
    intercept: Array
    swaps: bool = field(metadata={"static": True})
    potential: Any = None
    norms: NormWhitening | None = None

    @property
    def move_gradients(self) -> int:
        if not self.swaps:
            return 0
        return 2 if self.likelihood.loss(self.noise_var) is None else 1 + GRADIENTS_OF_PASSES

    @property
    def move_period(self) -> int:
        return 2 if self.likelihood.loss(self.noise_var) is None else 4

    def decode(self, position: Array) -> Decoded:
        point = super().decode(position)
        log_prior = point.log_prior
        if self.norms is not None:
            log_prior += self.norms.log_jacobian(self.whitenings[0].values(position))
        if self.potential is not None:
            log_prior -= self.potential.energy(point.weights.rows)
        return point._replace(log_prior=log_prior)

    def position_of(self, draw: Any) -> Array:
        return super().position_of(draw if self.norms is None else self.norms.plain(draw))

    def move(self, key: Array, position: Array) -> Array:
        weights = self.decode(position).weights
        swap = swap_rows if self.likelihood.loss(self.noise_var) is None else swap_rows_by_passes
        # A lone flip would change the potential, which no other move does.
        moved = swap(key, self, weights, lone_flips=self.potential is None)
        # As a change, since the way there and back would add rounding where nothing has moved.
        new, old = (self.position_of(self.layout.join(one.hidden)) for one in (moved, weights))
        return position + (new - old)

    def _arrays(self, position: Array) -> list[Array]:
        arrays = super()._arrays(position)
        return arrays if self.norms is None else [self.norms.rows(*arrays)]

    def _weights(self, arrays: list[Array]) -> Weights:
        depth = sum(len(shape) == 2 for shape in self.layout.shapes)
        return Weights(None, self.readouts, self.intercept).with_hidden(arrays, depth)


class Targets:
    """Makes a model's posterior on some data, at any noise. All share one copy of the data.

    Args:
        swaps: Whether a perceptron's rows trade places.
        white: Whether the inputs are known to be white, so that their covariance is not needed.
    """

    def __init__(
        self,
        model: KnownModel,
        X: np.ndarray,
        y: np.ndarray,
        dtype: str,
        swaps: bool = False,
        white: bool = True,
    ) -> None:
        self.model = model
        self.dtype = dtype
        self.y = y
        self._X = X
        self._swaps = swaps
        needs_spectrum = isinstance(model, KnownPerceptron) and not white
        self._spectrum = np.linalg.eigh(second_moment(X)) if needs_spectrum else None
        self._data = self._blocks(y)

    @property
    def follow_the_chains(self) -> bool:
        """Whether the coordinates of `near_each` depend on the draws."""
        if not isinstance(self.model, KnownPerceptron):
            return True
        return self._spectrum is None and has_stiff_norms(self.model, len(self._X))

    @property
    def step_limits(self) -> StepLimits:
        """MCLMC's, which are coarser for the ReLU networks on which that has been checked."""
        model = self.model
        if not isinstance(model, KnownPerceptron) or not self.follow_the_chains:
            return SMOOTH
        is_usual = model.likelihood == GAUSSIAN and model.layout.size >= _MANY_WEIGHTS
        return KINKED if is_usual and model.activation.name == "relu" else SMOOTH

    def of(self, model: KnownModel) -> "Targets":
        """Return the targets of another model on the same data."""
        other = copy.copy(self)
        other.model = model
        return other

    def near_each(self, draws: Any, noise_var: float | None = None) -> list[GaussianPosterior]:
        """Return a target for each chain, in coordinates that suit the draw where it stands.

        A known perceptron's chains share one target. Its draws may be None.
        """
        if isinstance(self.model, KnownPerceptron):
            target: Any = self.near(None, noise_var)
            if self.follow_the_chains and draws[0] is not None:
                model = replace(self.model, noise_var=noise_var or self.model.noise_var)
                norms = norm_whitening(model, len(self._X), np.array(draws, float))
                target = replace(target, norms=self._on_device(norms))
            return [target] * len(draws)
        distinct = {draw.tobytes(): draw for draw in draws}
        targets = {key: self.near(draw, noise_var) for key, draw in distinct.items()}
        return [targets[draw.tobytes()] for draw in draws]

    def near(
        self,
        draw: Any = None,
        noise_var: float | None = None,
        damping: float = 1.0,
        rng: np.random.Generator | None = None,
    ) -> GaussianPosterior:
        """Return the target, by default at the model's noise. A known perceptron needs no `draw`.

        Without an `rng`, the coordinates depend on the draw and the inputs alone.
        """
        model = replace(self.model, noise_var=noise_var or self.model.noise_var)
        shared: dict[str, Any] = {
            "architecture": model.architecture,
            "likelihood": model.likelihood,
            "layout": model.layout,
            "data": self._data,
            "noise_var": self._on_device(model.noise_var),
            "prior_means": self._on_device(model.prior_means),
            "prior_sds": self._on_device(model.prior_sds),
        }
        if not isinstance(model, KnownPerceptron):
            rng = rng or np.random.default_rng(0)
            whitenings = measured_whitenings(model, draw, self._X, damping, rng)
            return GaussianPosterior(**shared, whitenings=self._on_device(whitenings))
        return PerceptronPosterior(
            **shared,
            whitenings=self._on_device(expected_whitenings(model, len(self._X), self._spectrum)),
            readouts=self._on_device(model.readouts),
            intercept=self._on_device(model.intercept),
            swaps=self._swaps and model.features > 0,
        )

    def residual_covariance(self, draw: np.ndarray | None) -> np.ndarray:
        """Return that of a draw, or of the labels, in the directions that the readouts reach."""
        outputs = 0 if draw is None else self.model.network(draw).output(self._X)
        residuals = (self.y - outputs) @ self._reached
        return residuals.T @ residuals / len(residuals)

    def with_noise(self, covariance: np.ndarray) -> GaussianPosterior:
        """Return a perceptron's target for noise of this covariance, and no less than the model's.

        That is the target for unit noise, once the labels and the readouts have been whitened.
        """
        model: Any = self.model
        variances, directions = np.linalg.eigh(covariance)
        whitening = self._reached @ directions / np.sqrt(np.maximum(variances, model.noise_var))
        readouts = model.readouts @ whitening
        whitened = self.of(replace(model, readouts=readouts, intercept=0.0, noise_var=1.0))
        whitened._data = self._blocks((self.y - model.intercept) @ whitening)
        return whitened.near()

    @cached_property
    def _reached(self) -> np.ndarray:
        """An orthonormal basis of the outputs that a perceptron's readouts can give."""
        assert isinstance(self.model, KnownPerceptron)
        return np.linalg.qr(self.model.readouts.T).Q

    def _blocks(self, y: np.ndarray) -> Blocks:
        # A small table would be mostly padding in the usual block.
        is_small = isinstance(self.model, ScaledModel) and len(y) < _SMALL
        block = block_size(128 if is_small else 512)
        with jax.enable_x64(self.dtype == "float64"):
            return to_blocks(self._X.reshape(len(y), -1), y, self.dtype, block)

    def _on_device(self, arrays: Any) -> Any:
        with jax.enable_x64(self.dtype == "float64"):
            return jax.device_put(jax.tree.map(lambda one: np.asarray(one, self.dtype), arrays))
