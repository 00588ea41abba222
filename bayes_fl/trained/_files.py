"""Files of weights: .npz and .safetensors. Neither format can hold code.

We write a perceptron as the `state_dict` of a PyTorch `Sequential` in which linear layers and
activations take turns. The file also has two texts, its `activation` and its `format_version`.
"""

from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # gives NumPy the type bfloat16
import numpy as np
import safetensors.numpy

from bayes_fl.model import PlainPerceptron
from bayes_fl.utils import InputError, read_arrays, reading, replacing, require_version

_FORMAT_VERSION = 1
_TEXTS = ("activation", "format_version")
_SUFFIXES = (".npz", ".safetensors")


class Tensors(NamedTuple):
    """A file's arrays by name, and the names of its activations, if it has them."""

    arrays: dict[str, np.ndarray]
    activation: str | None


def read_tensors(what: str, path: str | Path) -> Tensors:
    """Return what the file holds. `what` is its role, for messages."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(
            f"The {what} {str(path)!r} must be an .npz or .safetensors file. A pickle, as "
            "torch.save and joblib write, can run any code, and is never loaded. Load it yourself, "
            "and give the model to Problem.from_trained or to save_perceptron."
        )
    arrays, texts = _read_npz(what, path) if suffix == ".npz" else _read_safetensors(what, path)
    version = texts.get("format_version", str(_FORMAT_VERSION))
    require_version(path, int(version) if version.isdecimal() else version, _FORMAT_VERSION)
    return Tensors(arrays, texts.get("activation"))


def _read_npz(what: str, path: str | Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    arrays = {name: np.asarray(array) for name, array in read_arrays(what, path).items()}
    texts = {name: ",".join(arrays.pop(name).astype(str).flat) for name in _TEXTS if name in arrays}
    for name, array in arrays.items():
        if array.dtype == "V2":  # NumPy saves bfloat16 as two bytes without a type
            arrays[name] = array.view(ml_dtypes.bfloat16)
    return arrays, texts


def _read_safetensors(what: str, path: str | Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    with reading(what, path, " as a .safetensors file") as found:
        try:
            with safetensors.safe_open(found, framework="numpy") as file:
                names = file.keys()
                return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
        except (safetensors.SafetensorError, TypeError, AttributeError) as error:
            raise ValueError(error) from error  # the last two are for a type that NumPy lacks


def write_layers(perceptron: PlainPerceptron, path: Path) -> None:
    """Write the perceptron's weights in float64, in the format that the path's suffix names."""
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"A network is saved as .npz or .safetensors, not as {str(path)!r}.")
    if any(activation.slope for activation in perceptron.activations):
        raise InputError("A file cannot name an activation whose linear part was removed.")
    arrays: dict[str, Any] = {}
    for layer, matrix in enumerate(perceptron.matrices):
        arrays[f"{2 * layer}.weight"] = matrix
        arrays[f"{2 * layer}.bias"] = perceptron.biases[layer]
    texts = {"activation": perceptron.activation_names, "format_version": str(_FORMAT_VERSION)}
    with replacing(path) as temporary, temporary.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, allow_pickle=False, **(arrays | texts))
        else:
            file.write(safetensors.numpy.save(arrays, metadata=texts))
