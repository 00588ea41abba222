"""A learning problem, and the teacher and data that its seed determines."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar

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
    AnyNetwork,
    Architecture,
    ArchitectureLike,
    InputLaw,
    KnownModel,
    KnownPerceptron,
    Perceptron,
    PlainPerceptron,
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
from bayes_fl.teacher._given import (
    TRAINED,
    GivenTeacher,
    bound_weights,
    canonical_source,
    trained_network,
)
from bayes_fl.teacher._input_setting import (
    QUERIES,
    WHITE,
    RealInputs,
    canonical_inputs,
    gaussian_blocks,
    input_variances,
    own_rows,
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
from bayes_fl.utils import (
    InputError,
    checked,
    choice,
    file_setting,
    flag,
    listed,
    plain,
    positive,
    whole,
)

ROWS = ("gaussian", "sphere", "orthogonal")
MAX_K = 10**6
MAX_N = 10**18
_OF_PERCEPTRON = ("activation", "remove_linear", "rows", "inner", "outputs", "bias_sd")
# The settings that only some architectures take. One of the user's takes none of them.
_TAKEN_BY = {
    PERCEPTRON: ("readout", *_OF_PERCEPTRON),
    "attention": ("readout", "tokens"),
    "gated": ("readout",),
    TRAINED: ("activation", "outputs"),
}
# These stay out of stored keys while they have their defaults.
_OPTIONAL = (
    *("architecture", "inputs", "likelihood", "inner", "outputs", "bias_sd"),
    *("trained", "weights", "queries"),
)
_USUAL_ACTIVATION = "tanh2"
_LEAST_NOISE = 1e-30
_ASSUMED_NOISE = 1e-4  # of the outputs' variance, for labels that have no noise
_TYPICAL_INPUTS = 1024  # on which a given teacher's outputs are measured
_IN_MEMORY = "custom"  # what the settings say of an object that has no file and no path


def _architecture_setting(what: str, spec: object) -> ArchitectureLike:
    is_trained = isinstance(spec, str) and spec == TRAINED
    return TRAINED if is_trained else canonical_architecture(what, spec)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The labels of a teacher network, on n inputs x of dimension d.

    By default the teacher is the perceptron f = sum_i v_i s(w_i . x), with k features w_i.

    Args:
        architecture: `perceptron`, `attention`, `gated`, or an `Architecture` of your own, also as
            a `module:object` path. All but the first are drawn from their prior, and have no
            features. Your own needs no d or k.
        weights: The teacher's, in place of a draw, for any architecture but the perceptron. They
            are a tree like its `prior_sd`, a `module:object` path, or an .npz or .safetensors file.
        trained: A trained network as the teacher, which `from_trained` describes. It sets d, k and
            `outputs`, and `architecture` becomes `trained`.
        d: The input dimension.
        k: The number of features.
        n: The number of samples.
        noise_var: The variance of the label noise, or for another likelihood its squared scale.
            With 0 the labels are exact, and a sampler takes the `assumed_noise_var`.
        activation: s, as a built-in name, a `package.module:function` path or a JAX function. It is
            `tanh2` by default, but is never guessed for a trained network.
        readout: v, as `power:B`, `exp:L`, `linear:A:B`, `constant`, `gaussian`, `rademacher`,
            `file:PATH` or k numbers. They are scaled to unit norm and sorted by decreasing size.
        remove_linear: Use s(z) - c_1 z, which has no linear Hermite coefficient.
        rows: The law of the w_i: `gaussian`, `sphere` or `orthogonal`.
        inputs: The law of x, under which errors and overlaps are measured too. `gaussian` is
            N(0, I). `power:A` is Gaussian with the covariance eigenvalues j^-A, and
            `spectrum:PATH`, or a list, with those d eigenvalues. `file:PATH` is the centred rows of
            a data set, of which a fifth is held out. All are scaled to trace d, except that a
            teacher with `weights`, or a `trained` one, gets rows as they are, also from an array.
        queries: What such a teacher labels: the `rows` themselves, or `gaussian` inputs with their
            mean and covariance. Either way, errors are measured on the held-out rows.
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

    architecture: ArchitectureLike = checked(_architecture_setting, default=PERCEPTRON)
    d: int = checked(whole, 1, 10**9, default=None)
    k: int = checked(whole, 0, MAX_K, default=None)
    n: int = checked(whole, 1, MAX_N)
    noise_var: float = checked(positive, or_zero=True)
    activation: Any = None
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
    weights: Any = None
    trained: Any = None
    queries: str = checked(choice, QUERIES, default="rows")

    _given: ClassVar[GivenTeacher | None] = None  # a problem that has one holds its own

    def __post_init__(self) -> None:
        # Some settings depend on others. The instance is frozen, so they are set through `vars`.
        self._require_possible_noise()
        if self.trained is not None or self.architecture == TRAINED:
            self._set_trained_teacher()
        else:
            self._set_sizes()
            if self.weights is not None:
                self._set_weights()
            else:
                vars(self)["inputs"] = canonical_inputs("inputs", self.inputs, self.d)
        self._require_enough_rows()
        _ = self.model  # refuses an activation or readouts that do not fit the other settings

    @classmethod
    def from_trained(
        cls,
        model: Any,
        *,
        n: int,
        inputs: Any = WHITE,
        noise_var: float = 0.0,
        seed: int = 0,
        activation: Any = None,
        weights: Any = None,
        queries: str = "rows",
        **settings: Any,
    ) -> "Problem":
        """Return the problem of learning a trained network's function from n of its answers.

        A classifier's answers are its logits. The Bayesian student has the same architecture, and a
        Gaussian prior with the root mean square of each array of weights. The network is no draw
        from that prior, so the student's error is a reference, and bounds nothing.

        Args:
            model: A scikit-learn perceptron, a PyTorch `Sequential`, or an .npz or .safetensors
                file, as `load_perceptron` takes them. Or an `Architecture`, with its `weights`.
                Or the `module:object` path of a model, or of a pair (architecture, weights).
            n: The number of queries.
            inputs: Your rows, as an array, a DataFrame or a file. The teacher gets them as they
                are, in float32. A fifth, and at most 10,000, are held out to measure errors. It
                may also be a law, as for any problem.
            noise_var: The variance of the noise that is added to the answers.
            seed: Determines which rows are held out, and the order of the others.
            activation: That of a file's hidden layers, unless the file names it.
            weights: Those of an `Architecture`.
            queries: `rows` for your rows, or `gaussian` for any number of Gaussian inputs with
                their mean and covariance.
            settings: Others of a `Problem`, such as `likelihood`.
        """
        if weights is not None:
            model = bound_weights(get_architecture(model), weights)
        return cls(
            trained=model,
            n=n,
            inputs=inputs,
            noise_var=noise_var,
            seed=seed,
            activation=activation,
            queries=queries,
            **settings,
        )

    def _require_possible_noise(self) -> None:
        if self.noise_var and not _LEAST_NOISE <= self.noise_var <= 1e30:
            raise InputError(
                f"noise_var must lie between 1e-30 and 1e30, or be 0, not {self.noise_var!r}."
            )
        if not self.noise_var and not is_built_in_likelihood(get_likelihood(self.likelihood).name):
            raise InputError("A likelihood of your own needs a noise_var above 0.")

    def _set_trained_teacher(self) -> None:
        if self.trained is None:
            raise InputError("The architecture 'trained' needs a network, as `trained`.")
        if self.architecture not in (PERCEPTRON, TRAINED) or self.weights is not None:
            raise InputError("A trained network has its own architecture and weights.")
        vars(self).update(architecture=TRAINED, trained=canonical_source(self.trained))
        self._require_own_settings()
        vars(self)["inputs"] = _in_order_of(self.trained, self.inputs)
        rows = own_rows(self.inputs)
        network = trained_network(
            self.trained, self.activation, rows.rows.shape[1] if rows else self.d
        )
        if not isinstance(self.trained, str):  # the user may go on training their model
            vars(self)["trained"] = network

        hidden = network.sizes[1:-1] if isinstance(network, PlainPerceptron) else ()
        sizes = {
            "d": network.input_shape[-1],
            "k": hidden[-1] if hidden else 0,
            "outputs": math.prod(network.output_shape),
        }
        for name, size in sizes.items():
            if not self._has_default(name) and getattr(self, name) != size:
                raise InputError(
                    f"{name} is {getattr(self, name)}, but the trained network's is {size}. "
                    f"Leave {name} out."
                )
        vars(self).update(sizes)
        self._set_given(network, rows)

    def _set_weights(self) -> None:
        if self.is_perceptron:
            raise InputError(
                "weights need an architecture. For the layers of a perceptron, use "
                "Problem.from_trained, or the setting `trained`."
            )
        source = canonical_source(self.weights)
        network = bound_weights(self._architecture, source)
        # A tree of arrays could be neither compared nor hashed.
        is_as_given = isinstance(source, str | AnyNetwork)
        vars(self)["weights"] = source if is_as_given else network
        self._set_given(network, own_rows(self.inputs))

    def _set_given(self, network: AnyNetwork, rows: RealInputs | None) -> None:
        """Set the inputs of a teacher that is given, and measure it on them."""
        shape = network.input_shape
        inputs = file_setting(self.inputs)
        if rows is None:
            vars(self)["inputs"] = canonical_inputs("inputs", inputs, self.d)
            X = self._input_law().draw(np.random.default_rng(0), _TYPICAL_INPUTS, *shape)
        else:
            columns = rows.rows.shape[1]
            if columns != math.prod(shape):
                raise InputError(
                    f"The inputs have {columns} columns, but the teacher takes {math.prod(shape)}. "
                    "Leave out any column of labels or row numbers."
                )
            vars(self)["inputs"] = canonical_source(inputs) if isinstance(inputs, str) else rows
            # Rows may be sorted, or may take turns in a fixed pattern.
            some = np.random.default_rng(0).permutation(len(rows.rows))[:_TYPICAL_INPUTS]
            X = rows.rows[some].reshape(-1, *shape)
        vars(self)["_given"] = GivenTeacher.measure(network, X, fit_prior=self.trained is not None)

    def _set_sizes(self) -> None:
        activation = _USUAL_ACTIVATION if self.activation is None else self.activation
        vars(self)["activation"] = canonical_activation("activation", activation)
        self._require_own_settings()
        if self.architecture in ARCHITECTURES:
            self._require_sizes()
            vars(self)["readout"] = canonical_readout("readout", self.readout, self.k)
        else:
            vars(self).update(d=self._dimension_of_architecture(), k=0)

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
                takers = [repr(one) for one in ARCHITECTURES if name in _TAKEN_BY[one]]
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
        if self.queries != "rows" and not (real and self.is_given):
            raise InputError(
                "Gaussian queries need rows as inputs, and a trained teacher or given weights."
            )
        if real and len(self.input_shape) > 1 and not self.is_given:
            raise InputError(
                "Inputs from a file are vectors, and this architecture takes sequences."
            )
        if real and self.n > most_samples(self):
            name = self.inputs if isinstance(self.inputs, str) else "the table of inputs"
            advice = " With queries='gaussian', n has no limit." if self.is_given else ""
            raise InputError(
                f"n is {self.n:,}, but {name} allows at most {most_samples(self):,}: "
                f"{real.held_out:,} of its {len(real.rows):,} rows are held out to measure errors."
                f"{advice}"
            )

    def _has_default(self, name: str) -> bool:
        value = getattr(self, name)
        default = _USUAL_ACTIVATION if name == "activation" else getattr(Problem, name)
        return isinstance(value, type(default)) and value == default

    @property
    def is_perceptron(self) -> bool:
        """Whether the teacher is our perceptron, which has features and a theory."""
        return self.architecture == PERCEPTRON

    @property
    def is_given(self) -> bool:
        """Whether the teacher is trained or has given weights, and so is no draw from a prior."""
        return self.trained is not None or self.weights is not None

    @property
    def layers(self) -> PlainPerceptron | None:
        """The matrices, biases and activations of a trained perceptron, and otherwise None."""
        network = self._given and self._given.network
        return network if isinstance(network, PlainPerceptron) else None

    @property
    def assumed_noise_var(self) -> float:
        """`noise_var`, or if that is 0, 1e-4 of the variance of an output, to one digit."""
        return self.model.noise_var

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one sample's inputs."""
        return (self.d,) if self.is_perceptron else self._architecture.input_shape

    @property
    def _architecture(self) -> Architecture:
        """That of any teacher but the perceptron."""
        if self._given:
            return self._given.network.architecture
        if self.architecture not in ARCHITECTURES:
            return get_architecture(self.architecture)
        return unit_sum(str(self.architecture), self.d, self.k, self.readouts, self.tokens)

    @property
    def model(self) -> KnownModel:
        """What the Bayesian student is told. Its noise is never 0."""
        if self.is_perceptron:
            return self.perceptron
        likelihood = get_likelihood(self.likelihood)
        if self._given:
            noise_var = self.noise_var or _small_noise(self._given.variance)
            return self._given.model(noise_var, likelihood)
        architecture = self._architecture
        noise_var = self.noise_var or _small_noise(architecture.power)
        return KnownModel(architecture=architecture, noise_var=noise_var, likelihood=likelihood)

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
            noise_var=self.noise_var or _small_noise(activation.variance),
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
        return own_rows(self.inputs) if self.is_given else real_inputs(self.inputs)

    def teacher(self) -> Any:
        """Return the teacher, whose weights depend on neither n nor the noise.

        Its `predict` is E[y | x], and it knows the law of its `inputs`. The perceptron is a
        `Network`, or with classes or inner layers a `Stack`. A trained perceptron is a
        `PlainPerceptron`, unless it draws classes. Any other has its `weights`.
        """
        # Without noise the mean label of classes is a limit, which so little noise gives.
        model = replace(self.model, noise_var=self.noise_var or _LEAST_NOISE)
        network: Any
        if self._given:
            model.architecture.require_unchanged()
            network = self._given.labelling(model.noise_var, model.likelihood)
        else:
            network = model.network(self._draw_weights(model))
        return replace(network, inputs=self._input_law())

    def _draw_weights(self, model: KnownModel) -> np.ndarray:
        if isinstance(model, KnownPerceptron):
            rng = stream(self.seed, "inner")
            *inner_shapes, (k, length) = model.layer_shapes
            inner = [draw_layer(rng, units, inputs, self.rows) for units, inputs in inner_shapes]
            rows = draw_rows(self.seed, k, length, self.rows)
            rng = stream(self.seed, "biases")
            of_biases = model.layout.shapes[len(model.layer_shapes) :]
            biases = [self.bias_sd * rng.standard_normal(shape) for shape in of_biases]
            return model.layout.join([*inner, rows, *biases])
        model.architecture.require_unchanged()
        return model.draw_prior(stream(self.seed, "teacher"))

    def _input_law(self) -> InputLaw:
        if self._real:
            held_out, _ = self._real.split(stream(self.seed, "inputs"))
            return InputLaw(held_out=self._real.rows[held_out].reshape(-1, *self.input_shape))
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

        def real_block(index: int) -> np.ndarray:
            return real.rows[order[index * BLOCK : (index + 1) * BLOCK]]

        block: Callable[[int], np.ndarray] = real_block
        if self.queries == "gaussian":
            block = gaussian_blocks(real.rows[order], stream(self.seed, "queries"))
        return samples(lambda index: block(index).reshape(-1, *teacher.input_shape))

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
        return self._with_given_teacher(settings, self._given) if self._given else settings

    def _with_given_teacher(self, settings: dict[str, Any], given: GivenTeacher) -> dict[str, Any]:
        """Return the settings with a fingerprint of the weights, and a word for each object."""
        settings = settings | {"weights_fingerprint": given.fingerprint}
        for name in ("trained", "weights", "inputs"):
            if isinstance(settings.get(name), AnyNetwork | RealInputs):
                settings[name] = _IN_MEMORY
        settings.pop("activation", None)
        # A function that has no name to be found by is known by its fingerprint alone.
        if self.layers and "custom " not in self.layers.activation_names:
            settings["activation"] = self.layers.activation_names
        return settings

    def as_network(self) -> "Problem":
        """Return the problem itself. Another family returns one whose posterior can be sampled."""
        return self


def _small_noise(variance: float) -> float:
    """Return the noise to assume for outputs of this variance. One digit suits every machine."""
    return float(f"{_ASSUMED_NOISE * variance:.0e}")


def _in_order_of(model: Any, inputs: Any) -> Any:
    """Return a DataFrame's columns that a scikit-learn model was fitted to, in that order."""
    if not (hasattr(model, "feature_names_in_") and hasattr(inputs, "columns")):
        return inputs
    names = list(model.feature_names_in_)
    if missing := [name for name in names if name not in inputs.columns]:
        raise InputError(f"The inputs lack the model's columns {listed(missing)}.")
    return inputs[names]


def input_spectrum(problem: Problem) -> np.ndarray | None:
    """Return the eigenvalues of the inputs' covariance, of mean 1, or None for white inputs."""
    real = problem._real
    return real.variances if real else input_variances(problem.inputs, problem.d)


def has_white_inputs(problem: object) -> bool:
    """Return whether its inputs are from N(0, I)."""
    return not isinstance(problem, Problem) or problem.inputs == WHITE


def has_real_inputs(problem: Problem) -> bool:
    """Return whether its inputs are the rows of a file."""
    return problem._real is not None


def most_samples(problem: object) -> int:
    """Return the largest n that its inputs allow."""
    real = problem._real if isinstance(problem, Problem) and problem.queries == "rows" else None
    return len(real.rows) - real.held_out if real else MAX_N
