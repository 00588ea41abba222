"""A loaded perceptron gives the outputs of the library that it came from, and so does its file."""

import pickle
import sys
from itertools import pairwise

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from bayes_fl import InputError, PlainPerceptron, Problem, load_perceptron, save_perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal([0, 5, -2, 100], [1, 0.1, 3, 20], (60, 4))
Y = RNG.standard_normal((60, 3))
SHORT = {"max_iter": 5, "random_state": 0}


def random_layers(*sizes):
    pairs = pairwise(sizes)
    return [(RNG.normal(0, d**-0.5, (k, d)), RNG.standard_normal(k)) for d, k in pairs]


def tanh_network(layers, inputs):
    for matrix, bias in layers[:-1]:
        inputs = np.tanh(inputs @ matrix.T + bias)
    return inputs @ layers[-1][0].T + layers[-1][1]


def write(path, arrays, **metadata):
    if path.suffix == ".npz":
        np.savez(path, **arrays, **metadata)
    else:
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        safetensors.numpy.save_file(arrays, path, metadata)
    return path


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize(("hidden", "y"), [((5,), Y[:, 0]), ((6, 1, 5, 3), Y)])
def test_a_regressor_keeps_its_predictions(activation, hidden, y):
    model = MLPRegressor(hidden_layer_sizes=hidden, activation=activation, **SHORT).fit(X, y)
    perceptron = load_perceptron(model)
    assert_allclose(perceptron.predict(X), model.predict(X), atol=1e-12)
    assert perceptron.sizes[:-1] == (4, *hidden)


@pytest.mark.parametrize("scalers", [[], [StandardScaler()], [StandardScaler(), MinMaxScaler()]])
def test_a_classifier_gives_its_logits_also_after_scalers(scalers):
    model = make_pipeline(*scalers, MLPClassifier((5,), activation="tanh", **SHORT))
    logits = load_perceptron(model.fit(X, Y.argmax(axis=1))).predict(X)
    assert_allclose(softmax(logits, axis=1), model.predict_proba(X), atol=1e-12)
    logits = load_perceptron(model.fit(X, Y[:, 0] > 0)).predict(X)
    assert_allclose(expit(logits), model.predict_proba(X)[:, 1], atol=1e-12)


def test_the_columns_of_a_table_are_found_by_name():
    table = pd.DataFrame(X.astype(np.float32).astype(float), columns=list("abcd"))
    model = make_pipeline(StandardScaler(), MLPRegressor(**SHORT)).fit(table, Y[:, 0])
    _, inputs, y = Problem.from_trained(model, n=20, inputs=table[list("dcba")].assign(y=1)).draw()
    assert np.isin(inputs[:, 0], table["a"]).all()
    assert_allclose(y, model.predict(pd.DataFrame(inputs, columns=list("abcd"), dtype=float)))
    with pytest.raises(InputError, match="lack the model's columns c"):
        Problem.from_trained(model, n=20, inputs=table.drop(columns="c"))


class Clipped(MLPRegressor):
    def predict(self, X):
        return super().predict(X).clip(0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(PCA(2), MLPRegressor(**SHORT)), "unknown step PCA"),
        (MLPRegressor(loss="poisson", **SHORT), "unknown activation 'exp'"),
        (Clipped(**SHORT), "own outputs differ"),
        (PCA(2), "not PCA"),
    ],
)
def test_other_models_of_scikit_learn_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        load_perceptron(model.fit(X / 100, np.abs(Y)))


def test_an_unfitted_model_and_a_contradicted_activation_are_refused():
    with pytest.raises(InputError, match="not been fitted"):
        load_perceptron(MLPRegressor())
    with pytest.raises(InputError, match="has the activation 'relu', not 'tanh'"):
        load_perceptron(MLPRegressor(**SHORT).fit(X, Y), "tanh")


@pytest.mark.parametrize("settings", [{}, {"inner": (5, 3), "bias_sd": 0.5, "outputs": 2}])
def test_our_own_networks_become_plain(settings):
    teacher = Problem(d=4, k=3, n=1, noise_var=1, activation="relu", **settings).teacher()
    assert_allclose(load_perceptron(teacher).predict(X), teacher.predict(X), atol=1e-10)


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
@pytest.mark.parametrize(
    ("matrix", "bias", "is_transposed", "sizes"),
    [
        ("net.{}.weight", "net.{}.bias", False, (4,) * 13),  # layer 10 sorts before 2 as text
        ("dense_{}/kernel", "dense_{}/bias", True, (4, 4, 4)),
        ("coefs_{}", "intercepts_{}", True, (4, 6, 2)),
        ("W{}", "b{}", True, (4, 6, 2)),
        ("W{}", "b{}", False, (4, 6, 2)),
    ],
)
def test_files_are_read_under_many_names(tmp_path, suffix, matrix, bias, is_transposed, sizes):
    layers = random_layers(*sizes)
    arrays = {}
    for index, (weights, biases) in reversed(list(enumerate(layers))):
        arrays[matrix.format(index)] = weights.T if is_transposed else weights
        arrays[bias.format(index)] = biases
    path = write(tmp_path / f"net{suffix}", arrays)
    assert_allclose(load_perceptron(path, "tanh").predict(X), tanh_network(layers, X))


def test_arrays_without_names_are_read_in_their_order(tmp_path):
    layers = random_layers(4, 6, 2)
    np.savez(tmp_path / "net.npz", *(part.T for layer in layers for part in layer))
    assert_allclose(
        load_perceptron(tmp_path / "net.npz", "tanh").predict(X), tanh_network(layers, X)
    )


def test_the_inputs_settle_the_order_of_layers_without_numbers(tmp_path):
    layers = [(matrix, 0) for matrix, _ in random_layers(4, 6, 4)]
    path = write(tmp_path / "net.npz", {"up.weight": layers[0][0], "down.weight": layers[1][0]})
    with pytest.raises(InputError, match="ambiguous"):
        load_perceptron(path, "tanh")
    _, inputs, y = Problem.from_trained(path, activation="tanh", n=9, inputs=X).draw()
    assert_allclose(y, tanh_network(layers, inputs))


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_read_exactly(tmp_path, suffix, dtype):
    matrix = np.array([[1.5, -0.25], [3, 1024]])
    path = write(tmp_path / f"net{suffix}", {"weight": matrix.astype(dtype)}, activation="linear")
    assert (load_perceptron(path).matrices[0] == matrix).all()


SQUARE = {"W1": np.eye(3), "b1": np.ones(3), "W2": np.eye(3), "b2": np.ones(3)}
LAYERS = {"0.weight": np.ones((3, 4)), "0.bias": np.ones(3), "2.weight": np.ones((1, 3))}


@pytest.mark.parametrize(
    ("arrays", "metadata", "message"),
    [
        (LAYERS, {}, "does not name its activation"),
        (LAYERS, {"activation": "relu", "format_version": "2"}, "format version 2"),
        (LAYERS, {"activation": "relu,relu,relu"}, "3 activations were given for 2 layers"),
        (LAYERS | {"1.weight": np.ones(3), "1.running_mean": np.ones(3)}, {}, "1.running_mean"),
        (LAYERS | {"0.weight": np.ones((3, 1, 2, 2))}, {}, r"linear layer: 0.weight \(float64"),
        (LAYERS | {"2.weight": np.ones((1, 3), np.int8)}, {}, "int8"),
        (LAYERS | {"2.weight": np.ones((2, 5))}, {}, "no chain"),
        (LAYERS | {"0.bias": np.full(3, np.nan)}, {"activation": "relu"}, "finite"),
        (SQUARE, {"activation": "relu"}, "ambiguous"),
        ({}, {"activation": "relu"}, "no arrays"),
    ],
)
def test_doubtful_files_are_refused(tmp_path, arrays, metadata, message):
    with pytest.raises(InputError, match=message):
        load_perceptron(write(tmp_path / "net.safetensors", arrays, **metadata))


def test_no_file_runs_code(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").write_text("def bend(z):\n    return z * z\n")
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path / "net.npz", LAYERS, activation="named_by_a_file:bend")
    with pytest.raises(InputError, match="never makes bayes-fl import code"):
        load_perceptron(path)
    assert "named_by_a_file" not in sys.modules
    assert load_perceptron(path, "named_by_a_file:bend").predict(np.ones((1, 4))) == 75

    np.savez(path, weight=np.array([{}], object))
    for name in ("net.pt", "net.safetensors"):
        (tmp_path / name).write_bytes(pickle.dumps(LAYERS))
    for name, message in {
        ".npz": "allow_pickle",
        ".pt": "never loaded",
        ".safetensors": "Cannot read",
    }.items():
        with pytest.raises(InputError, match=message):
            load_perceptron(path.with_suffix(name), "relu")


def test_a_saved_file_needs_only_numpy(tmp_path):
    layers = random_layers(4, 6, 5, 2)
    save_perceptron(PlainPerceptron(*zip(*layers, strict=True), "tanh"), tmp_path / "net.npz")
    file = np.load(tmp_path / "net.npz")
    saved = [(file[f"{index}.weight"], file[f"{index}.bias"]) for index in (0, 2, 4)]
    assert file["activation"] == "tanh"
    assert (tanh_network(saved, X) == tanh_network(layers, X)).all()
    assert_allclose(load_perceptron(tmp_path / "net.npz").predict(X), tanh_network(layers, X))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def outputs_of(torch, model):
    return model.double().eval()(torch.tensor(X / 10)).detach().numpy()


def test_a_sequential_keeps_its_outputs_and_its_state(torch, tmp_path):
    nn = torch.nn
    model = nn.Sequential(
        nn.Flatten(),
        nn.Sequential(nn.Linear(4, 6, bias=False), nn.Dropout(0.5), nn.ReLU(inplace=True)),
        nn.Linear(6, 6),
        nn.Linear(6, 5),
        nn.LeakyReLU(0.2),
        nn.Identity(),
        nn.Linear(5, 2),
        nn.Sigmoid(),
    )
    save_perceptron(model, tmp_path / "net.safetensors")
    assert model.training and model[2].weight.dtype == torch.float32
    perceptron = load_perceptron(tmp_path / "net.safetensors")
    assert_allclose(perceptron.predict(X / 10), outputs_of(torch, model), atol=1e-12)


@pytest.mark.parametrize("name", ["Tanh", "GELU", "SiLU", "ReLU6"])
def test_files_pass_to_and_from_pytorch(torch, tmp_path, name):
    from safetensors.torch import load_file, save_file

    def fresh():
        nn = torch.nn
        return nn.Sequential(nn.Linear(4, 6), getattr(nn, name)(), nn.Linear(6, 2))

    model = fresh().bfloat16()
    save_file(model.state_dict(), tmp_path / "theirs.safetensors")
    activation = load_perceptron(model).activation_names
    perceptron = load_perceptron(tmp_path / "theirs.safetensors", activation)
    assert_allclose(perceptron.predict(X / 10), outputs_of(torch, model), atol=1e-7)

    save_perceptron(perceptron, tmp_path / "ours.safetensors")
    copy = fresh()
    copy.load_state_dict(load_file(tmp_path / "ours.safetensors"))
    assert (outputs_of(torch, copy) == outputs_of(torch, model)).all()
    assert load_perceptron(tmp_path / "ours.safetensors").activation_names == activation


def test_other_layers_of_pytorch_are_refused_by_name(torch):
    nn = torch.nn
    hooked = nn.Linear(3, 3)
    hooked.register_forward_hook(lambda layer, inputs, outputs: 1.001 * outputs)
    refusals = {
        "Unknown layer BatchNorm1d": [nn.BatchNorm1d(3)],
        "Leave out the layer Softmax": [nn.Softmax(1)],
        r"ELU\(alpha=2.0\) is known only": [nn.ELU(2.0)],
        "must follow a linear layer": [nn.ReLU(), nn.Tanh()],
        "own outputs differ": [hooked],
    }
    for message, layers in refusals.items():
        with pytest.raises(InputError, match=message):
            load_perceptron(nn.Sequential(nn.Linear(4, 3), *layers))
