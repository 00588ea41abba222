"""Any problem with any method gives finite numbers or an `InputError`, in `fit` and in a sweep.

Features that were built apart meet here. The draws are seeded. Each new shape compiles again, so
the quick tests draw few cases of the methods that compile, all of one shape. The slow ones draw
many, of any shape.
"""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings, strategies as st

from bayes_fl import InputError, NoTheoryError, Problem, solve_theory
from evaluation.config import make_entry
from evaluation.methods import lookup
from evaluation.sweep import fit_one
from evaluation.sweep._compute import compute

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ACTIVATIONS = [
    *("tanh2", "relu", "he3", "erf", "tanh", "sin", "gelu", "sigmoid", "silu", "square", "he2"),
    *("he4", "linear", "hermite:1:0:1e-4", "hermite:0:0.2:0.4", "jax.numpy:sign"),
]
READOUTS = [
    *("power:1", "power:2", "power:0.3", "constant"),
    *("gaussian", "rademacher", "exp:0.1", "linear:1:0"),
]
LIKELIHOODS = ["gaussian", "logistic", "sign", "student-t:3", "student-t:1.01"]
REAL_INPUTS = "file"  # stands for a file of rows with the problem's d
REAL_ROWS = 500


def one_of(*values):
    return st.sampled_from(values)


def mostly(usual, *others):
    """Half of the draws are the `usual` value, lest most methods refuse most problems."""
    return st.sampled_from([usual] * len(others) + list(others))


def problems(d=(6, 2, 3, 20), k=(3, 1, 2, 8), n=(300, 1, 2, 7, 40), **fixed):
    """The settings of a `Problem`, which it may refuse."""
    exponents = st.one_of(st.integers(-4, 1), st.integers(-30, 30), one_of(-30, 30))
    drawn = {
        "d": one_of(*d),
        "k": one_of(*k),
        "n": one_of(*n),
        "noise_var": exponents.map(lambda exponent: float(f"1e{exponent}")),
        "activation": one_of(*ACTIVATIONS),
        "remove_linear": st.booleans(),
        "readout": one_of(*READOUTS),
        "rows": one_of("sphere", "gaussian", "orthogonal"),
        "inputs": mostly("gaussian", "power:1", "power:8", REAL_INPUTS),
        "likelihood": one_of(*LIKELIHOODS),
        "inner": mostly((), (4,), (1,), (5, 3)),
        "seed": st.integers(0, 3),
    }
    return st.fixed_dictionaries(drawn | fixed)


def methods(names, required=None, **optional):
    """A method's name and its settings."""
    return st.tuples(one_of(*names), st.fixed_dictionaries(required or {}, optional=optional))


PLAIN = {"inputs": st.just("gaussian"), "likelihood": st.just("gaussian"), "inner": st.just(())}
TUNE = one_of(True, {"width": [1, 4]})
GRADIENT = {
    "width": one_of(1, 4, "k", "k_c"),
    "inner": one_of([3], [3, 2]),
    "batch_size": one_of(1, 16, 1.0),
    "standardize": st.booleans(),
}
SHARED_SHAPE = {"d": 6, "k": 3}
WITHOUT_COMPILING = ("closed forms", "moments")
# For each kind of method: its problems, its settings, and its numbers of quick and slow cases.
KINDS = {
    "closed forms": (
        problems(),
        st.one_of(
            methods(
                ["ridge", "kernel-ridge"],
                tune=one_of(True, {"alpha": [1e-6, 1]}),
                online=st.booleans(),
            ),
            methods(["random-features"], {"width": one_of(1, 30, "k", "k_c")}),
        ),
        12,
        200,
    ),
    "moments": (
        st.one_of(problems(**PLAIN), problems(inputs=st.just("gaussian"))),
        st.one_of(
            methods(["tensor", "spectral"]), methods(["gamp-rie"], {"max_iter": st.just(30)})
        ),
        10,
        200,
    ),
    "epochs": (
        problems(),
        methods(
            ["adam", "sgd", "optax"],
            {"epochs": st.just(3)},
            **GRADIENT,
            protocol=one_of("default", "paper"),
            tune=TUNE,
        ),
        3,
        100,
    ),
    "one pass": (
        problems(),
        methods(["adam", "sgd", "optax"], {"online": st.just(True)}, **GRADIENT),
        3,
        60,
    ),
    "student": (
        st.one_of(problems(**PLAIN), problems()),
        methods(
            ["bayesian-student", "bayesian-student-blind"],
            {"budget": st.just(300), "max_width": st.just(8)},
        ),
        1,
        40,
    ),
    "tap": (st.one_of(problems(**PLAIN), problems()), methods(["tap"]), 3, 150),
    "samplers": (
        st.one_of(problems(), problems(**PLAIN)),
        methods(
            ["mclmc", "hmc", "nuts"],
            {"budget": one_of(400, 1)},
            start=one_of("both", "tap", "guided", "teacher", "random"),
            dtype=one_of("float32", "float64"),
            swaps=st.booleans(),
            collapse_tail=mostly(False, True),
        ),
        2,
        80,
    ),
    "students that are wrong": (
        problems(),
        methods(
            ["mclmc"],
            {"budget": st.just(400)},
            width=one_of(1, 5, "k_c"),
            activation=one_of("tanh", "relu"),
            noise_var=one_of(0.1, 1e-8),
            likelihood=one_of(*LIKELIHOODS),
        ),
        1,
        30,
    ),
    "width": (
        problems(**PLAIN),
        methods(
            ["width"], {"budget": st.just(1000)}, sampler=one_of("mclmc", "hmc"), dwell=one_of(2, 4)
        ),
        1,
        40,
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


def build(drawn, folder):
    """Return the `Problem`. Its real inputs are skewed and correlated, with a constant column."""
    if drawn["inputs"] != REAL_INPUTS:
        return Problem(**drawn)
    path = folder / f"{drawn['d']}.npy"
    if not path.exists():
        rows = np.random.default_rng(0).exponential(size=(REAL_ROWS, drawn["d"])).cumsum(axis=1)
        rows[:, 0] = 1
        np.save(path, rows)
    return Problem(**drawn | {"inputs": f"file:{path}"})


def names_of(error):
    """Of an exception and of all that derive from it."""
    return {error.__name__}.union(*map(names_of, error.__subclasses__()))


def result_of(problem, method, given_settings):
    """The row of `fit`, or for a method that predicts nothing the cell of a sweep."""
    if lookup(method).predicts:
        return fit_one(problem, method, given_settings, "auto", reference=False)
    record = compute(make_entry(problem, method, given_settings).cell).record
    return record | record.get("result", {})


def check_method(drawn, method, given_settings, folder):
    try:
        result = result_of(build(drawn, folder), method, given_settings)
    except InputError:
        return
    if result["status"] != "ok":
        assert result["message"].partition(":")[0] in names_of(InputError), result["traceback"]
        return
    main = result["k_c_mean" if method == "width" else "error"]
    assert main is not None and math.isfinite(main)
    # A sampler's error is a mean of products between chains, which a few draws can make negative.
    assert main >= 0 or result["converged"] is False
    json.dumps(
        {name: value for name, value in result.items() if isinstance(value, float)}, allow_nan=False
    )


def seeded(cases):
    """Without shrinking, each step of which could compile again."""
    return settings(
        max_examples=cases, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )


def sizes():
    for kind, (*_, quick, slow) in KINDS.items():
        shape = {} if kind in WITHOUT_COMPILING else SHARED_SHAPE
        yield pytest.param(kind, quick, shape, id=kind)
        yield pytest.param(kind, slow, {}, id=f"{kind}, widely", marks=pytest.mark.slow)


@pytest.mark.parametrize(("kind", "cases", "shape"), list(sizes()))
def test_a_method_gives_finite_numbers_or_refuses(kind, cases, shape, folder):
    drawn_problems, drawn_methods, *_ = KINDS[kind]

    @seeded(cases)
    @given(drawn_problems, drawn_methods)
    def check(drawn, method):
        check_method(drawn | shape, *method, folder)

    check()


def check_theory(drawn, folder):
    """Returns the theory, if there is one."""
    try:
        problem = build(drawn, folder)
    except InputError:
        return None
    check_method(drawn, "theory", {}, folder)
    try:
        theory = solve_theory(problem)
    except NoTheoryError:
        with pytest.raises(NoTheoryError):  # a sweep takes one n for all
            solve_theory(replace(problem, n=1))
        return None
    assert 0 < theory.error <= theory.universal_error * (1 + 1e-3)
    assert 0 < theory.relative_sd < math.inf
    assert np.isfinite(theory.overlaps).all() and np.isfinite(theory.snr).all()
    return theory


THEORY_PROBLEMS = st.one_of(
    problems(d=(30, 2, 3, 1000), k=(5, 1, 2, 30), n=(3000, 1, 2, 300, 10**6, 10**18)),
    problems(d=(30, 2, 10**9), n=(3000, 1, 10**12), inputs=st.just("gaussian"), inner=st.just(())),
    problems(
        n=(3000, 1, 10**12),
        activation=one_of("tanh2", "he3", "sin", "jax.numpy:sign"),
        remove_linear=st.just(True),
        inputs=st.just("gaussian"),
    ),
)


@seeded(40)
@given(THEORY_PROBLEMS)
def test_the_theory_is_finite_or_has_no_answer(folder, drawn):
    check_theory(drawn, folder)


@pytest.mark.slow
@seeded(400)
@given(THEORY_PROBLEMS)
def test_the_theory_and_its_transitions_are_finite_or_have_no_answer(folder, drawn):
    if theory := check_theory(drawn, folder):
        json.dumps(theory.summary(), allow_nan=False)
        assert not np.isnan([theory.n_thresholds, theory.n_spinodals]).any()
