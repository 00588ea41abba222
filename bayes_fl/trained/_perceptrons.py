"""Loading a perceptron from wherever a user has it, and saving one."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from bayes_fl.model import (
    NO_ACTIVATION,
    Network,
    PlainPerceptron,
    Stack,
    layer_activations,
    needs_own_code,
)
from bayes_fl.trained._files import read_tensors, write_layers
from bayes_fl.trained._libraries import from_pytorch, from_scikit_learn
from bayes_fl.trained._named_arrays import layers_among
from bayes_fl.utils import InputError


def load_perceptron(model: Any, activation: Any = None, *, d: int | None = None) -> PlainPerceptron:
    """Return the layers of a trained perceptron. A classifier's outputs are its logits.

    A model of another library is checked to give the same outputs as the result. No file is ever
    unpickled.

    In a `Pipeline`, a `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler` or `RobustScaler` becomes
    part of the first layer.

    A `Sequential` is read as it acts in `eval()` mode, and is left as it was. `Dropout`,
    `AlphaDropout`, `Identity` and `Flatten` are passed over. Each `Linear` layer may be followed by
    one of `ReLU`, `Tanh`, `Sigmoid`, `SiLU`, either form of `GELU`, and `LeakyReLU` with any slope
    but 0. At their default settings, `CELU`, `ELU`, `Hardsigmoid`, `Hardswish`, `Hardtanh`,
    `LogSigmoid`, `Mish`, `ReLU6`, `SELU`, `Softplus` and `Softsign` work too. Any other layer is
    refused by name. So is a final `Softmax`, which you can leave out with `model[:-1]`.

    A file may be in float16, bfloat16, float32 or float64, and is read by these rules.

    - A matrix has `weight`, `weights`, `kernel`, `coef`, `coefs`, `matrix` or `W` in its name. Its
      bias has the same name with `bias`, `biases`, `intercept`, `intercepts` or `b`, and may be
      missing. Among unnamed arrays, a bias follows its matrix.
    - Layers are ordered by the numbers in their names, or else by their shapes.
    - If a matrix fits both ways round, `weight` is (units, inputs) as in PyTorch, and `kernel` and
      `coefs` are (inputs, units).
    - One activation applies after every layer but the last, or after a lone layer.
    - A file that still has two readings is refused, and so is one with any other array.

    Args:
        model: A scikit-learn `MLPRegressor` or `MLPClassifier`, also in a `Pipeline` after scalers.
            Or a PyTorch `Sequential` of linear layers and activations. Or the path of an .npz or
            .safetensors file of such layers. Or a `Network`, a `Stack` or a `PlainPerceptron`.
        activation: That of the hidden layers, or a list with one for each layer. A file needs it,
            unless it names its own.
        d: The number of inputs, which may settle the order or the orientation of a file's matrices.
    """
    if isinstance(model, str | Path):
        return _from_file(model, activation, d)
    perceptron = _from_object(model)
    _require_activation(perceptron, activation)
    return perceptron


def save_perceptron(model: Any, path: str | Path) -> None:
    """Write a perceptron to a file that NumPy or PyTorch loads without bayes-fl.

    The arrays have the names of the `state_dict` of a `Sequential`, in which linear layers and
    activations take turns: `0.weight`, `0.bias`, `2.weight` and so on.

    Args:
        model: Anything that `load_perceptron` takes.
        path: An .npz or .safetensors file.
    """
    write_layers(load_perceptron(model), Path(path).expanduser())


def _from_file(path: str | Path, activation: Any, d: int | None) -> PlainPerceptron:
    arrays, own_activation = read_tensors("network", path)
    try:
        matrices, biases = layers_among(arrays, d)
        if not own_activation and activation is None:
            raise InputError("It does not name its activation. Give `activation`, such as 'relu'.")
        if own_activation and needs_own_code(own_activation):
            if activation is None:
                raise InputError(
                    f"It names the activation {own_activation!r}, and a file never makes bayes-fl "
                    "import code. Give that function as `activation`."
                )
            own_activation = None
        perceptron = PlainPerceptron(matrices, biases, own_activation or activation)
    except InputError as error:
        raise InputError(f"Cannot use the network {str(path)!r}. {error}") from None
    _require_activation(perceptron, activation)
    return perceptron


def _from_object(model: Any) -> PlainPerceptron:
    if isinstance(model, PlainPerceptron):
        return model
    if isinstance(model, Network | Stack):
        return _from_our_network(model)
    # Whoever has a model of one of these libraries has imported it.
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        return from_pytorch(model)
    if "sklearn" in sys.modules and isinstance(model, sys.modules["sklearn"].base.BaseEstimator):
        return from_scikit_learn(model)
    raise InputError(
        "A trained network must be a scikit-learn perceptron, a PyTorch Sequential, or the path of "
        f"an .npz or .safetensors file, not {type(model).__name__}. Any other function can be an "
        "Architecture with its weights."
    )


def _from_our_network(network: Network | Stack) -> PlainPerceptron:
    """Return its output f, with each inner layer's standardisation moved into the layer above."""
    last = network.last if isinstance(network, Stack) else network
    activation = last.activation
    if last.linear.any():
        raise InputError("This network has a linear term, which a plain perceptron lacks.")
    weights = network.weights
    matrices = list(weights.layers)
    biases = list(weights.biases) or [np.zeros(len(matrix)) for matrix in matrices]
    for above in range(1, len(matrices)):
        matrices[above] = matrices[above] / np.sqrt(activation.variance)
        biases[above] = biases[above] - activation.hermite[0] * matrices[above].sum(axis=1)
    return PlainPerceptron(
        matrices=[*matrices, np.atleast_2d(weights.readouts.T)],
        biases=[*biases, np.atleast_1d(weights.intercept)],
        activations=[activation] * len(matrices) + [NO_ACTIVATION],
    )


def _require_activation(perceptron: PlainPerceptron, given: Any) -> None:
    """Refuse an activation that the user has named, if the network itself says otherwise."""
    if given is None:
        return
    if layer_activations(given, len(perceptron.matrices)) != perceptron.activations:
        raise InputError(
            f"The network has the activation {perceptron.activation_names!r}, not {given!r}. "
            "Leave `activation` out."
        )
