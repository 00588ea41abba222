"""The perceptrons of scikit-learn and of PyTorch. Each is checked against its own outputs."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_fl.model import NO_ACTIVATION, PlainPerceptron
from bayes_fl.utils import InputError

_TOLERANCE = 1e-6  # relative to the largest output; both sides compute in float64
_OF_SCIKIT_LEARN = {"identity": "linear", "logistic": "sigmoid", "relu": "relu", "tanh": "tanh"}
_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
# PyTorch's activations at their default settings.
_OF_PYTORCH = {
    "ReLU": "relu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "GELU": "gelu",
    "SiLU": "silu",
    "CELU": "jax.nn:celu",
    "ELU": "jax.nn:elu",
    "Hardsigmoid": "jax.nn:hard_sigmoid",
    "Hardswish": "jax.nn:hard_silu",
    "Hardtanh": "jax.nn:hard_tanh",
    "LeakyReLU": "leaky_relu:0.01",
    "LogSigmoid": "jax.nn:log_sigmoid",
    "Mish": "jax.nn:mish",
    "ReLU6": "jax.nn:relu6",
    "SELU": "jax.nn:selu",
    "Softplus": "jax.nn:softplus",
    "Softsign": "jax.nn:soft_sign",
}
_IDLE_IN_PYTORCH = ("Identity", "Flatten", "Dropout", "AlphaDropout")  # on vectors, once trained


def _probes(d: int) -> np.ndarray:
    """Return inputs of many sizes, since a unit may saturate on some and be linear on others."""
    sizes = np.geomspace(0.01, 100, 64)
    return sizes[:, None] * np.random.default_rng(0).standard_normal((sizes.size, d))


def _require_same(ours: np.ndarray, theirs: np.ndarray) -> None:
    """Refuse a model whose own outputs are not those of the layers that were read from it."""
    if ours.size == theirs.size:
        gap = np.abs(ours.ravel() - theirs.ravel()).max()
        if gap <= _TOLERANCE * np.abs(theirs).max():
            return
    raise InputError(
        "The model's own outputs differ from those of its layers. It may have a hook, a method of "
        "its own, or a layer with an unusual setting. Write its function as an Architecture."
    )


# scikit-learn


def from_scikit_learn(model: Any) -> PlainPerceptron:
    """Return the perceptron, with the scalers of a pipeline moved into its first layer."""
    from scipy.special import expit, softmax
    from sklearn.base import is_classifier

    *scalers, mlp = _steps(model)
    _require_known_steps(scalers, mlp)
    first, *later = (matrix.T.astype(float) for matrix in mlp.coefs_)
    d = first.shape[1]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        centre, unit = _unscaled(scalers, np.array([np.zeros(d), np.ones(d)]))
        unit = unit - centre
        X = centre + unit * _probes(d)
        theirs = model.predict_proba(X.copy()) if is_classifier(mlp) else model.predict(X.copy())

    first = first / unit
    first_bias = mlp.intercepts_[0] - np.sum(first * centre, axis=1)
    perceptron = PlainPerceptron(
        matrices=[first, *later],
        biases=[first_bias, *mlp.intercepts_[1:]],
        activations=[_OF_SCIKIT_LEARN[mlp.activation]] * len(later) + [NO_ACTIVATION],
    )
    ours = perceptron.output(X)
    if mlp.out_activation_ == "softmax":
        ours = softmax(ours, axis=1)
    elif mlp.out_activation_ == "logistic":
        ours = expit(ours if ours.ndim == 2 else np.column_stack([-ours, ours]))
    _require_same(ours, theirs)
    return perceptron


def _steps(model: Any) -> list[Any]:
    """Return the steps of a pipeline, or else the model alone."""
    if not hasattr(model, "steps"):
        return [model]
    active = [step for _, step in model.steps if step not in (None, "passthrough")]
    return [inner for step in active for inner in _steps(step)]


def _require_known_steps(scalers: list[Any], mlp: Any) -> None:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    name = type(mlp).__name__
    if not isinstance(mlp, MLPRegressor | MLPClassifier):
        inside = [part for part in ("best_estimator_", "network_") if hasattr(mlp, part)]
        advice = f" Give its {inside[0]}." if inside else ""
        raise InputError(f"The model must be an MLPRegressor or MLPClassifier, not {name}.{advice}")
    if not hasattr(mlp, "coefs_"):
        raise InputError(f"The {name} has not been fitted.")
    if mlp.out_activation_ not in ("identity", "logistic", "softmax"):
        raise InputError(f"The {name} ends in the unknown activation {mlp.out_activation_!r}.")
    for scaler in scalers:
        if type(scaler).__name__ not in _SCALERS:
            raise InputError(
                f"The pipeline has the unknown step {type(scaler).__name__}. The known ones are "
                f"{', '.join(_SCALERS)}. Give the last step alone, with the transformed inputs."
            )


def _unscaled(scalers: list[Any], X: np.ndarray) -> np.ndarray:
    """Return the inputs that these scalers turn into X."""
    for scaler in reversed(scalers):
        X = np.asarray(scaler.inverse_transform(X))
    return X


# PyTorch


def from_pytorch(model: Any) -> PlainPerceptron:
    """Return the perceptron that the model is in its mode for evaluation. It is left as it was."""
    import torch

    try:
        model = copy.deepcopy(model).to("cpu", torch.float64).eval()
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The PyTorch model cannot be copied to the CPU: {error}") from error
    matrices = []
    biases = []
    activations: list[str] = []
    for layer in _pytorch_layers(model):
        if isinstance(layer, torch.nn.Linear):
            matrices.append(layer.weight.detach().numpy())
            bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
            biases.append(bias.detach().numpy())
            activations.append(NO_ACTIVATION)
        elif type(layer).__name__ not in _IDLE_IN_PYTORCH:
            activation = _pytorch_activation(layer)
            if activations[-1:] != [NO_ACTIVATION]:
                raise InputError(f"The activation {layer!r} must follow a linear layer.")
            activations[-1] = activation
    if not matrices:
        raise InputError("The PyTorch model has no linear layer.")

    perceptron = PlainPerceptron(matrices, biases, activations)
    X = _probes(perceptron.sizes[0])
    try:
        theirs = model(torch.tensor(X)).detach().numpy()
    except RuntimeError as error:
        raise InputError(
            f"The PyTorch model fails on inputs of shape {X.shape}: {error}"
        ) from error
    _require_same(perceptron.output(X), theirs)
    return perceptron


def _pytorch_layers(model: Any) -> Iterator[Any]:
    """Yield the layers in order, also those of a `Sequential` within another."""
    import torch

    if isinstance(model, torch.nn.Sequential):
        for part in model:
            yield from _pytorch_layers(part)
    else:
        yield model


def _pytorch_activation(layer: Any) -> str:
    """Return the activation that this layer is, or refuse it by name."""
    name = type(layer).__name__
    if name in ("Softmax", "LogSoftmax"):
        raise InputError(f"Leave out the layer {name}, as in model[:-1], to learn from the logits.")
    if name not in _OF_PYTORCH:
        known = ", ".join(["Linear", *_IDLE_IN_PYTORCH, *_OF_PYTORCH])
        raise InputError(
            f"Unknown layer {name}. Give a Sequential of these: {known}. "
            "Any other network can be written as an Architecture."
        )
    if name == "GELU" and layer.approximate == "tanh":
        return "jax.nn:gelu"
    if name == "LeakyReLU" and layer.negative_slope:
        return f"leaky_relu:{layer.negative_slope}"
    settings = {key: value for key, value in vars(layer).items() if isinstance(value, int | float)}
    usual = vars(type(layer)())
    if any(usual[key] != settings[key] for key in settings.keys() - {"training", "inplace"}):
        raise InputError(f"The layer {layer!r} is known only with its default settings.")
    return _OF_PYTORCH[name]
