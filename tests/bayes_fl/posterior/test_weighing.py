"""The start `tap`, and the weighing of states that turns its chains into an interval."""

from dataclasses import replace

import numpy as np
import pytest

from bayes_fl import InputError, Posterior, Problem, exact_error, sample
from bayes_fl.mcmc import judge
from bayes_fl.model import Network, expand, inner
from bayes_fl.posterior import Options, observables_for, resolve_options
from bayes_fl.posterior._weighing import Weighing

PROBLEM = Problem(d=24, k=8, n=1000, noise_var=0.01, remove_linear=True, rows="orthogonal")
TOY = Problem(
    d=400, k=3, n=1, noise_var=1, activation="he3", readout=[1, 1, 0.5], rows="orthogonal"
)
HELD = 0.3


def toy_weighing(variance):
    """A posterior in which the third feature is held exactly with probability HELD, and its row is
    otherwise free.
    """
    teacher = TOY.teacher()
    series = np.zeros((1, 14))
    series[0, 1] = expand(teacher).series[0, 2, 1]
    power = np.sum(series**2, axis=1)
    return Weighing(
        directions=teacher.rows[2:] / np.linalg.norm(teacher.rows[2]),
        series=series,
        held=np.array([HELD]),
        expected=HELD * power,
        aligned=power,
        in_doubt=np.array([False, False, True]),
        amplification=np.array(0.0),
        variance=np.array(variance),
        other_phases=np.zeros(4),
        cautions=np.array([], str),
    )


def toy_draws(weighing, states):
    teacher, rng = TOY.teacher(), np.random.default_rng(0)
    free = rng.standard_normal((*states.shape, TOY.d))
    rows = np.tile(teacher.rows, (*states.shape, 1, 1))
    rows[~states, 2] = (free / np.linalg.norm(free, axis=-1, keepdims=True))[~states]
    observables = observables_for(TOY.model, teacher, weighing)
    return observables, observables.observe(rows)


def toy_error():
    teacher = TOY.teacher()
    return exact_error(
        Network(teacher.rows, teacher.readouts * [1, 1, HELD], teacher.activation), teacher
    )


@pytest.mark.parametrize(
    "states", [(False, False), (True, False), (True, True), (True, False, True)]
)
def test_chains_that_never_flip_give_the_mixtures_error(states):
    weighing = toy_weighing(0.01)
    _, draws = toy_draws(weighing, np.repeat(np.array(states)[:, None], 40, axis=1))
    weighed = weighing.apply(draws)
    assert weighed["error"].mean() == pytest.approx(
        toy_error(), rel=0.002
    )  # free rows overlap by d^-1.5
    assert abs(weighed["unweighed_error"].mean() / toy_error() - 1) > 0.9
    teacher = expand(TOY.teacher())
    assert weighed["half_gibbs_error"].mean() == pytest.approx(
        (1 - HELD) * inner(teacher, teacher)[0] / 9, rel=0.002
    )


def test_chains_that_flip_often_overrule_tap_and_expose_a_wrong_weight():
    states = np.random.default_rng(1).random((2, 1500)) < 0.7
    _, draws = toy_draws(vague := toy_weighing(4.0), states)
    assert not vague.needed(draws) and vague.apply(draws)["error"].mean() == draws["error"].mean()
    sure = toy_weighing(1e-4)
    assert "other states than TAP expects" in next(sure.faults(sure.apply(draws))).sentence


def test_chains_that_flip_about_different_means_do_not_overrule_tap():
    states = np.random.default_rng(1).random((2, 1500)) < np.array([[0.1], [0.9]])
    weighing = toy_weighing(0.2)
    assert weighing.needed(toy_draws(weighing, states)[1])


def test_only_the_flips_that_are_weighed_pass_the_verdict():
    rng, states = np.random.default_rng(0), np.repeat([[True], [False]], 200, axis=1)
    for in_doubt in (True, False):
        weighing = toy_weighing(0.01)._replace(in_doubt=np.array([False, False, in_doubt]))
        observables, draws = toy_draws(weighing, states)
        draws["matched_overlap"] += 1e-3 * rng.standard_normal((2, 200, 3))
        draws |= {"diverging": np.zeros((2, 200), bool), "step_size": np.ones((2, 200))}
        draws |= {
            name: draws[name] + 1e-3 * rng.standard_normal(draws[name].shape)
            for name in observables.watched
        }
        reasons = judge(draws, observables, Options(), 1200).reasons
        assert any("overlap of feature 3" in reason for reason in reasons) != in_doubt


def test_the_start_tap_needs_tap_and_every_row():
    def start(given, **changes):
        return resolve_options(replace(PROBLEM, **changes), given).start

    assert start({"collapse_tail": True}) == "guided"
    with pytest.raises(InputError, match="collapse_tail"):
        start({"start": "tap", "collapse_tail": True})
    with pytest.raises(InputError, match="TAP"):
        start({"start": "tap"}, activation="relu")


def test_a_run_resumes_without_tap_and_stores_its_interval(tmp_path, monkeypatch):
    options = {"sampler": "mclmc", "checkpoint": tmp_path / "run.npz", "start": "tap"}
    assert not sample(PROBLEM, budget=100, **options).converged
    monkeypatch.setattr("bayes_fl.posterior._starts.infer_states", None)
    posterior = sample(PROBLEM, rtol=0.03, **options)
    low, high = posterior.error_interval
    assert (
        posterior.converged and posterior.start == "tap" and "in doubt" in posterior.interval_note
    )
    assert (
        low < posterior.error - 1.5 * posterior.error_se
        and posterior.error + 1.645 * posterior.error_se < high
    )
    posterior.save(tmp_path / "run.nc")
    assert Posterior.load(tmp_path / "run.nc").summary() == posterior.summary()


def test_without_tap_the_interval_says_what_it_leaves_out():
    posterior = sample(
        replace(PROBLEM, d=8, k=2, activation="relu"), sampler="mclmc", start="teacher", rtol=0.03
    )
    assert "leaves out any state" in posterior.interval_note
    assert np.ptp(posterior.error_interval) / 2 == pytest.approx(
        1.645 * posterior.error_se, rel=0.01
    )
