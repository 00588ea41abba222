"""Which of a file's arrays make which layer, in what order, and which way round.

Names give the pairs of a matrix and a bias, and their numbers give the order. Shapes settle the
rest. If two readings remain, the file is refused.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from bayes_fl.model import layers_fit
from bayes_fl.utils import InputError, listed

_MATRIX_WORDS = ("weight", "weights", "kernel", "coef", "coefs", "matrix", "w")
_BIAS_WORDS = ("bias", "biases", "intercept", "intercepts", "b")
# The words by which a library says whether a matrix has the shape (inputs, units).
_IS_TRANSPOSED = {"weight": False, "kernel": True, "coefs": True}
_UNNAMED = re.compile(r"arr_\d+")  # as numpy.savez names the arrays of a list
_MOST_UNORDERED = 6  # layers, all of whose orders are tried
_ADVICE = "Name the layers 0.weight, 0.bias, 1.weight and so on, with the shape (units, inputs)."


class _Layer(NamedTuple):
    name: str  # that of its matrix
    word: str  # which marks it as a matrix
    matrix: np.ndarray
    bias: np.ndarray | None = None


class Layers(NamedTuple):
    """The matrices, with the shape (units, inputs), and the biases, from the inputs on."""

    matrices: list[np.ndarray]
    biases: list[np.ndarray]


def layers_among(arrays: dict[str, np.ndarray], d: int | None) -> Layers:
    """Return the one perceptron that these arrays make. `d` is its number of inputs, if known."""
    in_order = {name: arrays[name] for name in sorted(arrays, key=_natural_order)}
    layers = _paired(_with_names(in_order))
    readings = [
        (is_transposed, reading)
        for order in _possible_orders(layers)
        for is_transposed in (False, True)
        if layers_fit(*(reading := _as_layers(order, is_transposed)))
    ]
    shapes = listed([f"{layer.name} {layer.matrix.shape}" for layer in layers])
    if not readings:
        raise InputError(f"Its matrices and their biases make no chain of layers: {shapes}.")

    # A wrong d is refused later, with the number of inputs that the network does have.
    readings = [pair for pair in readings if pair[1].matrices[0].shape[1] == d] or readings
    convention = _IS_TRANSPOSED.get(layers[0].word)
    readings = [pair for pair in readings if pair[0] == convention] or readings
    if len(readings) > 1:
        raise InputError(
            f"The order or the orientation of its matrices is ambiguous: {shapes}. {_ADVICE}"
        )
    return readings[0][1]


def _natural_order(name: str) -> list[str | int]:
    """Return a key by which layer 2 comes before layer 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _with_names(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays, with names if they had none. A bias then follows its matrix."""
    if not all(map(_UNNAMED.fullmatch, arrays)):
        return arrays
    named = {}
    layer = 0
    for name, array in arrays.items():
        layer += array.ndim != 1
        new_name = f"b{layer}" if array.ndim == 1 else f"w{layer}"
        named[name if new_name in named else new_name] = array
    return named


def _paired(arrays: dict[str, np.ndarray]) -> list[_Layer]:
    """Return each matrix with its bias, and refuse every other array by name."""
    layers = {}
    biases = defaultdict(list)
    unknown = []
    for name, array in arrays.items():
        word, place = _word_and_place(name)
        is_real = array.dtype.kind == "f" or array.dtype.name == "bfloat16"
        if is_real and word in _MATRIX_WORDS and array.ndim == 2 and place not in layers:
            layers[place] = _Layer(name, word, array.astype(float))
        elif is_real and word in _BIAS_WORDS and array.squeeze().ndim < 2:
            biases[place].append(name)
        else:
            unknown.append(name)
    for place, names in biases.items():
        if place in layers and len(names) == 1:
            layers[place] = layers[place]._replace(bias=arrays[names[0]].astype(float).ravel())
        else:
            unknown += names
    if unknown:
        described = [f"{name} ({arrays[name].dtype} {arrays[name].shape})" for name in unknown]
        raise InputError(
            f"These arrays are no matrix or bias of a linear layer: {listed(described)}. {_ADVICE}"
        )
    if not layers:
        raise InputError("It holds no arrays.")
    return list(layers.values())


def _word_and_place(name: str) -> tuple[str, str]:
    """Return the last word in the name that marks a matrix or a bias, and the rest of the name."""
    parts = re.split("([a-z]+)", name.lower())
    for index in reversed(range(len(parts))):
        if parts[index] in (*_MATRIX_WORDS, *_BIAS_WORDS):
            return parts.pop(index), "".join(parts)
    return "", name


def _possible_orders(layers: list[_Layer]) -> Iterator[list[_Layer]]:
    """Yield each order in which layers whose names differ only in numbers follow those numbers."""
    stems = [re.sub(r"\d+", "", layer.name) for layer in layers]
    if len(set(stems)) == 1:
        yield layers
        return
    if len(layers) > _MOST_UNORDERED:
        names = listed([layer.name for layer in layers])
        raise InputError(f"The names of its layers do not give their order: {names}. {_ADVICE}")
    for order in permutations(range(len(layers))):
        if all(a < b for a, b in combinations(order, 2) if stems[a] == stems[b]):
            yield [layers[index] for index in order]


def _as_layers(order: list[_Layer], is_transposed: bool) -> Layers:
    matrices = [layer.matrix.T if is_transposed else layer.matrix for layer in order]
    biases = [
        np.zeros(len(matrix)) if layer.bias is None else layer.bias
        for layer, matrix in zip(order, matrices, strict=True)
    ]
    return Layers(matrices, biases)
