"""Published values are from Nguyen and Barbier, arXiv:2605.10395, and the data released with it."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

from bayes_fl import NoTheoryError, Problem, solve_theory

DENSE = Problem(d=200, k=100, n=24_000, noise_var=0.04, readout="power:0.3")
SPARSE = Problem(d=200, k=100, n=80_000, noise_var=0.01, readout="power:1")


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("tanh2", (19.274, 0.7508, 17.680, 0.6044)),
        ("tanh", (60.63, 0.6924, 55.54, 0.5458)),
        ("he3", (1.4558, 0.6450, 4 / 3, 1 / 2)),
    ],
)
def test_thresholds(activation, expected):
    theory = solve_theory(replace(DENSE, activation=activation))
    assert (
        theory.threshold,
        theory.threshold_overlap,
        theory.spinodal,
        theory.spinodal_overlap,
    ) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("problem", "error", "k_c", "k_spinodal"),
    [
        (DENSE, 0.083623, 8, 10),
        (replace(DENSE, n=60_000), 0.025181, 100, 100),
        (SPARSE, 0.002422, 31, 33),
        (replace(SPARSE, d=100, k=50, n=20_000), 0.003152, 22, 23),
    ],
)
def test_errors_and_widths(problem, error, k_c, k_spinodal):
    theory = solve_theory(problem)
    assert (round(theory.nonlinear_error, 6), theory.k_c, theory.k_spinodal) == (
        error,
        k_c,
        k_spinodal,
    )
    assert theory.unlearned_error == pytest.approx(
        0.103124 * np.sum(problem.readouts[k_c:] ** 2), rel=1e-5
    )
    assert theory.estimation_error + theory.unlearned_error == pytest.approx(theory.nonlinear_error)


def test_the_21_published_effective_widths():
    widths = [
        solve_theory(replace(SPARSE, n=int(n))).k_c for n in np.geomspace(80_000, 2_800_000, 21)
    ]
    assert widths == [31, 35, 39, 43, 47, 52, 57, 63, 69, 76, 84, 92] + [100] * 9


def mixture(z):
    """0.6 h_3 + 0.8 h_9."""
    return (
        0.6 * (z**3 - 3 * z) / 6**0.5
        + 0.8 * jnp.polyval(jnp.array([1.0, 0, -36, 0, 378, 0, -1260, 0, 945, 0]), z) / 362880**0.5
    )


@pytest.mark.parametrize("n", [500, 700, 800, 900, 1000, 1200, 2000])
@pytest.mark.parametrize(
    ("activation", "squares"),
    [("he3", {3: 1.0}), pytest.param(mixture, {3: 0.36, 9: 0.64}, marks=pytest.mark.slow)],
)
def test_the_fixed_point_is_the_global_maximum_of_the_free_entropy(activation, squares, n):
    problem = Problem(d=100, k=6, n=n, noise_var=0.2, activation=activation, readout="power:0.4")

    weights = problem.readouts**2

    def error(q):
        return sum(square * (1 - q**degree) for degree, square in squares.items()) @ weights

    def minus_entropy(q):
        return n / 200 * np.log(0.2 + error(q)) - np.sum(q + np.log1p(-q)) / 2

    stationary = np.tri(7, 6, -1)  # each line starts with one more feature learned
    for _ in range(3000):
        slopes = sum(
            degree * square * stationary ** (degree - 1) for degree, square in squares.items()
        )
        gains = n / 100 * weights * slopes / (0.2 + error(stationary))[:, None]
        stationary = gains / (1 + gains)
    best = min(stationary, key=minus_entropy)
    theory = solve_theory(problem)
    np.testing.assert_allclose(theory.overlaps, best, atol=1e-4)
    assert theory.nonlinear_error == pytest.approx(error(best), rel=1e-4)


@pytest.mark.parametrize("readout", ["power:0.3", "power:1", "exp:5", "constant"])
def test_each_feature_is_learned_where_k_c_steps(readout):
    problem = replace(DENSE, k=30, readout=readout)
    theory = solve_theory(problem)
    for rank, n in enumerate(theory.n_learned, start=1):
        below, above = (
            solve_theory(replace(problem, n=round(n * factor))).k_c for factor in (0.999, 1.001)
        )
        assert below < rank <= above
    assert theory.n_star == theory.n_learned[-1]


def test_both_scaling_laws():
    problem = Problem(d=100, k=20_000, n=10**8, noise_var=0.01, readout="power:1.5")
    first = solve_theory(problem)
    second = solve_theory(replace(problem, n=10**9))
    assert first.exponents == pytest.approx((-2 / 3, -1))
    assert np.log10(second.nonlinear_error / first.nonlinear_error) == pytest.approx(
        -2 / 3, abs=0.002
    )
    late = replace(SPARSE, n=10**11)
    assert solve_theory(late).nonlinear_error == pytest.approx(
        late.k * late.d * late.noise_var / late.n, rel=1e-3
    )
    assert solve_theory(DENSE).exponents[0] is None


def test_a_users_activation_matches_the_built_in_one():
    own = solve_theory(replace(DENSE, activation=lambda z: jnp.tanh(2 * z) + 1))
    assert own.nonlinear_error == pytest.approx(solve_theory(DENSE).nonlinear_error)


def test_signs_do_not_matter_and_a_zero_readout_is_never_learned():
    signed = solve_theory(replace(SPARSE, k=3, readout=[0, -2, 1]))
    assert signed.nonlinear_error == pytest.approx(
        solve_theory(replace(SPARSE, k=2, readout=[2, 1])).nonlinear_error
    )
    assert (signed.k_c, signed.overlaps[2], signed.summary()["n_learned"][2]) == (2, 0, None)


def test_a_linear_activation_is_refused_by_name():
    with pytest.raises(NoTheoryError, match=r"'linear'.*no nonlinear part.*Sampling still works"):
        solve_theory(replace(DENSE, activation="linear"))


@pytest.mark.parametrize("changes", [{}, {"activation": "relu"}, {"likelihood": "sign"}], ids=str)
def test_the_errors_are_whole_and_their_parts_add_up(changes):
    theory = solve_theory(Problem(d=60, k=30, n=600, noise_var=0.01, **changes))
    summary = theory.summary()
    assert summary["error"] == summary["total_error"] == theory.error
    assert theory.linear_error > 0
    assert theory.error == pytest.approx(summary["nonlinear_error"] + theory.linear_error)
    assert theory.universal_error > theory.universal_nonlinear_error


def test_with_no_data_the_error_is_the_teachers_whole_variance():
    problem = Problem(d=10_000, k=30, n=1, noise_var=0.01, activation="erf")
    z = np.random.default_rng(0).standard_normal(400_000)
    squares = problem.model.activation(z) ** 2
    tolerance = 4 * squares.std() / z.size**0.5
    theory = solve_theory(problem)
    assert theory.error == pytest.approx(squares.mean(), abs=tolerance)
    assert theory.universal_error == pytest.approx(squares.mean(), abs=tolerance)
