"""A learning problem, and the teacher and data that its seed determines."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_fl.likelihood import (
    GAUSSIAN,
    LikelihoodLike,
    canonical_likelihood,
    get_likelihood,
    is_built_in_likelihood,
)
from bayes_fl.model import (
    ARCHITECTURES,
    PERCEPTRON,
    ActivationLike,
    Architecture,
    ArchitectureLike,
    InputLaw,
    KnownModel,
    KnownPerceptron,
    Perceptron,
    canonical_activation,
    canonical_architecture,
    canonical_inner,
    canonical_readout,
    centring,
    get_activation,
    get_architecture,
    layer_shapes,
    over_outputs,
    readout_values,
    unit_sum,
)
from bayes_fl.numerics import BLOCK
from bayes_fl.teacher._input_setting import (
    WHITE,
    RealInputs,
    canonical_inputs,
    input_variances,
    real_inputs,
)
from bayes_fl.teacher._instances import (
    Instance,
    Stream,
    draw_layer,
    draw_rows,
    draw_samples,
    stream,
)
from bayes_fl.utils import InputError, checked, choice, flag, plain, positive, whole

ROWS = ("gaussian", "sphere", "orthogonal")
MAX_K = 10**6
MAX_N = 10**18
_OF_PERCEPTRON = ("activation", "remove_linear", "rows", "inner", "outputs", "bias_sd")
# The settings that only some architectures take. One of the user's takes none of them.
_TAKEN_BY = {
    PERCEPTRON: ("readout", *_OF_PERCEPTRON),
    "attention": ("readout", "tokens"),
    "gated": ("readout",),
}
# These stay out of stored keys while they have their defaults.
_OPTIONAL = ("architecture", "inputs", "likelihood", "inner", "outputs", "bias_sd")


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Noisy labels of a teacher network, on n inputs x of dimension d.

    By default the teacher is the perceptron f = sum_i v_i s(w_i . x), with k features w_i.

    Args:
        architecture: `perceptron`, `attention`, `gated`, or an `Architecture` of your own, also as
            a `module:object` path. All but the first are drawn from their prior, and have no
            features. Your own needs no d or k.
        d: The input dimension.
        k: The number of features.
        n: The number of samples.
        noise_var: The variance of the label noise, or for another likelihood its squared scale.
        activation: s, as a built-in name, a `package.module:function` path or a JAX function.
        readout: v, as `power:B`, `exp:L`, `linear:A:B`, `constant`, `gaussian`, `rademacher`,
            `file:PATH` or k numbers. They are scaled to unit norm and sorted by decreasing size.
        remove_linear: Use s(z) - c_1 z, which has no linear Hermite coefficient.
        rows: The law of the w_i: `gaussian`, `sphere` or `orthogonal`.
        inputs: The law of x, under which errors and overlaps are measured too. `gaussian` is
            N(0, I). `power:A` is Gaussian with the covariance eigenvalues j^-A, and
            `spectrum:PATH`, or a list, with those d eigenvalues. `file:PATH` is the centred rows of
            a data set, of which a fifth is held out. All are scaled to trace d.
        likelihood: `gaussian` for y = f + noise, `student-t:NU` for heavy tails, `sign` or
            `logistic` for the classes -1 and 1, `softmax` for a class 0, 1, ... for each output, or
            a `Likelihood` of your own. With classes, the perceptron has its mean taken off.
        inner: The widths of one or two hidden layers between x and the k features.
        outputs: The perceptron's number of outputs. With several, each v_i is a vector of the
            length sqrt(outputs) |v_i| in a fixed random direction, and an error is their mean.
        bias_sd: The standard deviation of the normal bias of each of its hidden units.
        tokens: The length of the sequences that `attention` takes.
        seed: Determines the teacher, the data and every method's own randomness.
    """

    architecture: ArchitectureLike = checked(canonical_architecture, default=PERCEPTRON)
    d: int = checked(whole, 1, 10**9, default=None)
    k: int = checked(whole, 0, MAX_K, default=None)
    n: int = checked(whole, 1, MAX_N)
    noise_var: float = checked(positive)
    activation: ActivationLike = checked(canonical_activation, default="tanh2")
    readout: Any = "power:1"
    remove_linear: bool = checked(flag, default=False)
    rows: str = checked(lambda _, given: choice("row distribution", given, ROWS), default="sphere")
    inputs: Any = WHITE
    likelihood: LikelihoodLike = checked(canonical_likelihood, default=GAUSSIAN.name)
    inner: Sequence[int] = checked(canonical_inner, default=())
    outputs: int = checked(whole, 1, 10**5, default=1)
    bias_sd: float = checked(positive, or_zero=True, default=0.0)
    tokens: int = checked(whole, 2, 32, default=2)
    seed: int = checked(whole, 0, 2**63 - 1, default=0)

    def __post_init__(self) -> None:
        if not 1e-30 <= self.noise_var <= 1e30:
            raise InputError(f"noise_var must lie between 1e-30 and 1e30, not {self.noise_var!r}.")
        self._require_own_settings()
        # These settings depend on others, and the instance is frozen.
        if self.architecture in ARCHITECTURES:
            self._require_sizes()
            vars(self)["readout"] = canonical_readout("readout", self.readout, self.k)
        else:
            vars(self).update(d=self._dimension_of_architecture(), k=0)
        vars(self)["inputs"] = canonical_inputs("inputs", self.inputs, self.d)
        self._require_enough_rows()
        _ = self.model  # refuses an activation or readouts that do not fit the other settings

    def _require_sizes(self) -> None:
        if self.d is None or self.k is None:
            raise InputError("A problem needs d and k, unless it has an architecture of your own.")
        whole("d", self.d, 2, 10**9)
        whole("k", self.k, 1, MAX_K)
        widens = any(units > inputs for units, inputs in layer_shapes(self.d, self.inner, self.k))
        if self.rows == "orthogonal" and widens and self.inner:
            widths = ", ".join(map(str, (self.d, *self.inner, self.k)))
            raise InputError(
                f"Orthogonal rows need widths that do not grow, but d, inner and k are {widths}."
            )
        if self.rows == "orthogonal" and widens:
            raise InputError(f"Orthogonal rows need k <= d, but k is {self.k} and d is {self.d}.")

    @property
    def _foreign_settings(self) -> list[str]:
        """Those that only other architectures take."""
        taken = _TAKEN_BY.get(str(self.architecture), ())
        return [name for names in _TAKEN_BY.values() for name in names if name not in taken]

    def _require_own_settings(self) -> None:
        for name in self._foreign_settings:
            if not self._has_default(name):
                takers = [repr(one) for one, taken in _TAKEN_BY.items() if name in taken]
                raise InputError(f"{name} goes only with the architecture {' or '.join(takers)}.")

    def _dimension_of_architecture(self) -> int:
        """Return the length of the inputs' last axis, for an architecture of the user's."""
        if self.k:
            raise InputError("An architecture of your own takes no k. Its prior has the sizes.")
        d = get_architecture(self.architecture).input_shape[-1]
        if self.d not in (None, d):
            raise InputError(f"d is {self.d}, but the architecture has {d} inputs. Leave d out.")
        return d

    def _require_enough_rows(self) -> None:
        real = self._real
        if real and len(self.input_shape) > 1:
            raise InputError(
                "Inputs from a file are vectors, and this architecture takes sequences."
            )
        if real and self.n > most_samples(self):
            raise InputError(
                f"n is {self.n:,}, but {self.inputs} allows at most {most_samples(self):,}: "
                f"{real.held_out:,} of its {len(real.rows):,} rows are held out to measure errors."
            )

    def _has_default(self, name: str) -> bool:
        value = getattr(self, name)
        default = getattr(Problem, name)
        return isinstance(value, type(default)) and value == default

    @property
    def is_perceptron(self) -> bool:
        """Whether the teacher is our perceptron, which has features and a theory."""
        return self.architecture == PERCEPTRON

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one sample's inputs."""
        return (self.d,) if self.is_perceptron else self._architecture.input_shape

    @property
    def _architecture(self) -> Architecture:
        """That of any teacher but the perceptron."""
        if self.architecture not in ARCHITECTURES:
            return get_architecture(self.architecture)
        return unit_sum(str(self.architecture), self.d, self.k, self.readouts, self.tokens)

    @property
    def model(self) -> KnownModel:
        """What the Bayes-optimal student is told."""
        if self.is_perceptron:
            return self.perceptron
        return KnownModel(
            architecture=self._architecture,
            noise_var=self.noise_var,
            likelihood=get_likelihood(self.likelihood),
        )

    @property
    def perceptron(self) -> KnownPerceptron:
        """The same as `model`, for whatever needs the perceptron."""
        readouts = self.readouts
        activation = get_activation(self.activation, self.remove_linear)
        likelihood = get_likelihood(self.likelihood)
        return KnownPerceptron(
            architecture=Perceptron(activation),
            d=self.d,
            inner=tuple(self.inner),
            readouts=readouts,
            intercept=centring(activation, readouts, likelihood, self.bias_sd),
            bias_sd=self.bias_sd,
            noise_var=self.noise_var,
            likelihood=likelihood,
        )

    @property
    def readouts(self) -> np.ndarray:
        """The k readouts, by decreasing size. Several outputs give the shape (k, outputs)."""
        if self.architecture not in ARCHITECTURES:
            raise InputError("An architecture of your own has no features and no readouts.")
        return over_outputs(readout_values(self.readout, self.k), self.outputs)

    @property
    def _real(self) -> RealInputs | None:
        return real_inputs(self.inputs)

    def teacher(self) -> Any:
        """Return the teacher, whose weights depend on neither n nor the noise.

        Its `predict` is E[y | x], and it knows the law of its `inputs`. The perceptron is a
        `Network`, or with classes or inner layers a `Stack`. Any other has its `weights`.
        """
        model = self.model
        if isinstance(model, KnownPerceptron):
            rng = stream(self.seed, "inner")
            *inner_shapes, (k, length) = model.layer_shapes
            inner = [draw_layer(rng, units, inputs, self.rows) for units, inputs in inner_shapes]
            rows = draw_rows(self.seed, k, length, self.rows)
            rng = stream(self.seed, "biases")
            of_biases = model.layout.shapes[len(model.layer_shapes) :]
            biases = [self.bias_sd * rng.standard_normal(shape) for shape in of_biases]
            draw = model.layout.join([*inner, rows, *biases])
        else:
            model.architecture.require_unchanged()
            draw = model.draw_prior(stream(self.seed, "teacher"))
        network: Any = model.network(draw)
        return replace(network, inputs=self._input_law())

    def _input_law(self) -> InputLaw:
        if self._real:
            held_out, _ = self._real.split(stream(self.seed, "inputs"))
            return InputLaw(held_out=self._real.rows[held_out])
        variances = input_spectrum(self)
        return InputLaw(deviations=None if variances is None else np.sqrt(variances))

    def draw(self) -> Instance:
        """Return the teacher and its n samples. Those of a smaller n are a prefix, bit for bit."""
        teacher = self.teacher()
        X, y = next(self._samples(teacher, self.n))
        return Instance(teacher, X, y)

    def stream(self, batch_size: int = 4096) -> Stream:
        """Return the samples of `draw()`, bit for bit, as pairs (X, y) that are made one by one.

        Args:
            batch_size: The samples in each pair. The last pair has those that are left.
        """
        return self._samples(self.teacher(), whole("batch_size", batch_size))

    def _samples(self, teacher: Any, size: int) -> Stream:
        likelihood = get_likelihood(self.likelihood)
        samples = partial(
            draw_samples, teacher, self.n, self.noise_var, self.seed, size, likelihood
        )
        real = self._real
        if real is None:
            return samples()
        _, order = real.split(stream(self.seed, "inputs"))
        return samples(lambda index: real.rows[order[index * BLOCK : (index + 1) * BLOCK]])

    def settings(self) -> dict[str, Any]:
        """Return the fields as JSON values. Your own code is known by a name and a fingerprint."""
        left_out = [name for name in _OPTIONAL if self._has_default(name)]
        left_out += self._foreign_settings
        names = [field.name for field in fields(self) if field.name not in left_out]
        settings = {name: plain(getattr(self, name)) for name in names}

        model = self.model
        function = model.activation if isinstance(model, KnownPerceptron) else model.architecture
        if self.is_perceptron:
            settings["activation"] = function.name
        elif not isinstance(self.architecture, str):
            settings["architecture"] = function.name
        if function.fingerprint:
            settings["fingerprint"] = function.fingerprint
        if not is_built_in_likelihood(model.likelihood.name):
            settings["likelihood"] = model.likelihood.name
            settings["likelihood_fingerprint"] = model.likelihood.fingerprint
        if self._real:
            settings["inputs_fingerprint"] = self._real.fingerprint
        return settings

    def as_network(self) -> "Problem":
        """Return the problem itself. Another family returns one whose posterior can be sampled."""
        return self


def input_spectrum(problem: Problem) -> np.ndarray | None:
    """Return the eigenvalues of the inputs' covariance, of mean 1, or None for white inputs."""
    return input_variances(problem.inputs, problem.d)


def has_white_inputs(problem: object) -> bool:
    """Return whether its inputs are from N(0, I)."""
    return not isinstance(problem, Problem) or problem.inputs == WHITE


def has_real_inputs(problem: Problem) -> bool:
    """Return whether its inputs are the rows of a file."""
    return problem._real is not None


def most_samples(problem: object) -> int:
    """Return the largest n that its inputs allow."""
    real = problem._real if isinstance(problem, Problem) else None
    return len(real.rows) - real.held_out if real else MAX_N
