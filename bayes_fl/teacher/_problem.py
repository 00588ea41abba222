"""A learning problem, and the teacher and data that its seed determines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayes_fl.likelihood import GAUSSIAN, canonical_likelihood, get_likelihood
from bayes_fl.model import (
    ActivationLike,
    KnownModel,
    Network,
    canonical_activation,
    canonical_inner,
    canonical_readout,
    centring,
    get_activation,
    layer_shapes,
    readout_values,
    stacked,
)
from bayes_fl.numerics import BLOCK
from bayes_fl.teacher._input_laws import InputLaw, with_inputs
from bayes_fl.teacher._input_setting import (
    WHITE,
    RealInputs,
    canonical_inputs,
    input_variances,
    real_inputs,
)
from bayes_fl.teacher._instances import (
    AnyProblem,
    Instance,
    draw_layer,
    draw_rows,
    draw_samples,
    stream,
)
from bayes_fl.teacher._stream import Stream
from bayes_fl.utils import InputError, checked, choice, flag, plain, positive, whole

ROWS = ("gaussian", "sphere", "orthogonal")
MAX_K, MAX_N = 10**6, 10**18
# Settings stay out of stored keys while they have these values.
_LATER_DEFAULTS = {"inputs": WHITE, "likelihood": GAUSSIAN.name, "inner": ()}
_ADVICE = "Sampling still works."


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Noisy labels of f = sum_i v_i s(w_i . x), for n inputs x of dimension d and k features w_i.

    Args:
        d: The input dimension.
        k: The number of features.
        n: The number of samples.
        noise_var: Variance of the Gaussian label noise. With another likelihood, the square of its scale.
        activation: s, as a built-in name, a `package.module:function` path or a JAX function.
        readout: v, as `power:B`, `exp:L`, `linear:A:B`, `constant`, `gaussian`, `rademacher`, `file:PATH` or k
            numbers. They are scaled to unit norm and sorted by decreasing size.
        remove_linear: Use s(z) - c_1 z, which has no linear Hermite coefficient.
        rows: The law of the w_i: `gaussian`, `sphere` or `orthogonal`.
        inputs: The law of x, under which errors and overlaps are measured too. `gaussian` is N(0, I). `power:A` is
            Gaussian with the covariance eigenvalues j^-A, and `spectrum:PATH`, or a list, with those d eigenvalues.
            `file:PATH` is the centred rows of a data set, of which a fifth is held out. All are scaled to trace d.
        likelihood: `gaussian` for y = f + noise, `student-t:NU` for heavy tails, or `sign` or `logistic` for the two
            classes -1 and 1. With classes, f has its mean taken off.
        inner: The widths of one or two hidden layers between x and the k features.
        seed: Determines the teacher, the data and every method's own randomness.
    """

    d: int = checked(whole, 2, 10**9)
    k: int = checked(whole, 1, MAX_K)
    n: int = checked(whole, 1, MAX_N)
    noise_var: float = checked(positive)
    activation: ActivationLike = checked(canonical_activation, default="tanh2")
    readout: str | Sequence[float] = checked(canonical_readout, default="power:1", given=("k",))
    remove_linear: bool = checked(flag, default=False)
    rows: str = checked(lambda _, given: choice("row distribution", given, ROWS), default="sphere")
    inputs: str | Sequence[float] = checked(canonical_inputs, default=WHITE, given=("d",))
    likelihood: str = checked(canonical_likelihood, default=GAUSSIAN.name)
    inner: Sequence[int] = checked(canonical_inner, default=())
    seed: int = checked(whole, 0, 2**63 - 1, default=0)

    def __post_init__(self) -> None:
        if not 1e-30 <= self.noise_var <= 1e30:
            raise InputError(f"noise_var must lie between 1e-30 and 1e30, not {self.noise_var!r}.")
        widens = any(units > inputs for units, inputs in layer_shapes(self.d, self.inner, self.k))
        if self.rows == "orthogonal" and widens and self.inner:
            widths = ", ".join(map(str, (self.d, *self.inner, self.k)))
            raise InputError(
                f"Orthogonal rows need widths that do not grow, but d, inner and k are {widths}."
            )
        if self.rows == "orthogonal" and widens:
            raise InputError(f"Orthogonal rows need k <= d, but k is {self.k} and d is {self.d}.")
        if (real := self._real) and self.n > (most := most_samples(self)):
            raise InputError(
                f"n is {self.n:,}, but {self.inputs} allows at most {most:,}: "
                f"{real.held_out:,} of its {len(real.rows):,} rows are held out to measure errors."
            )
        _ = self.model  # refuses an activation or readouts that do not fit the other settings

    @property
    def model(self) -> KnownModel:
        """What the Bayes-optimal student is told."""
        activation, readouts = get_activation(self.activation, self.remove_linear), self.readouts
        likelihood = get_likelihood(self.likelihood)
        intercept = centring(activation, readouts, likelihood)
        return KnownModel(
            activation,
            readouts,
            self.noise_var,
            intercept,
            likelihood=likelihood,
            inner=tuple(self.inner),
        )

    @property
    def readouts(self) -> np.ndarray:
        """The k readouts, of unit norm and decreasing size."""
        return readout_values(self.readout, self.k)  # type: ignore[arg-type]

    @property
    def _real(self) -> RealInputs | None:
        return real_inputs(self.inputs)  # type: ignore[arg-type]

    def teacher(self) -> Any:
        """The teacher, whose weights depend on neither n nor the noise. It knows the law of its inputs.

        Its `predict` is E[y | x]. It is a `Network`, or with classes or inner layers a `Stack`.
        """
        model, rng = self.model, stream(self.seed, "inner")
        *shapes, last_shape = model.shapes(self.d)
        inner = tuple(draw_layer(rng, *shape, self.rows) for shape in shapes)
        last = Network(
            draw_rows(self.seed, *last_shape, self.rows),
            model.readouts,
            model.activation,
            None,
            model.intercept,
        )
        network = stacked(inner, last, model.likelihood, self.noise_var)
        if real := self._real:
            return with_inputs(
                network, InputLaw(held_out=real.rows[real.split(stream(self.seed, "inputs"))[0]])
            )
        return with_inputs(
            network,
            InputLaw(None if (variances := input_spectrum(self)) is None else np.sqrt(variances)),
        )

    def draw(self) -> Instance:
        """The teacher and its n samples. Those of a smaller n are a prefix, bit for bit."""
        teacher = self.teacher()
        return Instance(teacher, *next(self._samples(teacher, self.n)))

    def stream(self, batch_size: int = 4096) -> Stream:
        """The n samples of `draw()`, bit for bit, as pairs (X, y) of which only one is held at a time.

        Args:
            batch_size: The samples in each pair. The last pair has those that are left.
        """
        return self._samples(self.teacher(), whole("batch_size", batch_size))

    def _samples(self, teacher: Any, size: int) -> Stream:
        samples = partial(
            draw_samples, teacher, self.n, self.noise_var, self.seed, size, self.model.likelihood
        )
        if (real := self._real) is None:
            return samples()
        order = real.split(stream(self.seed, "inputs"))[1]
        return samples(lambda index: real.rows[order[index * BLOCK : (index + 1) * BLOCK]])

    def settings(self) -> dict[str, Any]:
        activation, readout = self.model.activation, self.readout
        own = {"fingerprint": activation.fingerprint} if activation.fingerprint else {}
        own |= {"inputs_fingerprint": real.fingerprint} if (real := self._real) else {}
        settings = vars(self) | own | {"activation": activation.name, "readout": plain(readout)}
        for name, default in _LATER_DEFAULTS.items():
            if (value := settings.pop(name)) != default:
                settings[name] = plain(value)
        return settings

    def as_network(self) -> "Problem":
        return self


def require_network(what: str, problem: object) -> Problem:
    if isinstance(problem, Problem):
        return problem
    if isinstance(problem, AnyProblem):
        raise InputError(
            f"{what} needs a network teacher, a `Problem`. For a link, see `bayes_fl.studies`."
        )
    raise InputError(f"{what} takes a Problem, not {type(problem).__name__}.")


def input_spectrum(problem: Problem) -> np.ndarray | None:
    """The eigenvalues of the inputs' covariance, whose mean is 1; None for white inputs."""
    return input_variances(problem.inputs, problem.d)  # type: ignore[arg-type]


def has_white_inputs(problem: object) -> bool:
    return not isinstance(problem, Problem) or problem.inputs == WHITE


def has_real_inputs(problem: Problem) -> bool:
    return problem._real is not None


def most_samples(problem: object) -> int:
    """The largest n that its inputs allow."""
    real = problem._real if isinstance(problem, Problem) else None
    return len(real.rows) - real.held_out if real else MAX_N


def is_plain(problem: object) -> bool:
    """Whether it has one hidden layer and Gaussian noise."""
    return not isinstance(problem, Problem) or (
        problem.likelihood == GAUSSIAN.name and not problem.inner
    )


def require_plain(
    what: str, problem: Any, error: type[InputError] = InputError, advice: str = _ADVICE
) -> None:
    if not is_plain(problem):
        setting = (
            f"the inner layers {list(problem.inner)}"
            if problem.inner
            else f"the likelihood {problem.likelihood!r}"
        )
        raise error(
            f"{what} needs one hidden layer and Gaussian noise, not {setting}. {advice}".rstrip()
        )


def require_white_inputs(
    what: str, problem: Any, error: type[InputError] = InputError, advice: str = _ADVICE
) -> None:
    if not has_white_inputs(problem):
        name = repr(problem.inputs) if isinstance(problem.inputs, str) else "of a given spectrum"
        raise error(f"{what} needs inputs from N(0, I), not the inputs {name}. {advice}".rstrip())
