"""The default sampler is MCLMC only where its bias has been shown not to matter."""

from dataclasses import replace

import numpy as np
import pytest

from bayes_fl import Problem, sample
from bayes_fl.posterior import resolve_options

LARGE = Problem(d=100, k=50, n=15_000, noise_var=0.01)
SMALL = Problem(d=8, k=2, n=200, noise_var=0.1)


@pytest.mark.parametrize(
    ("problem", "given", "lengthen", "sampler"),
    [
        (LARGE, {}, True, "mclmc"),
        (LARGE, {"sampler": "nuts"}, True, "nuts"),
        (LARGE, {"rtol": 0.003}, True, "hmc"),
        (LARGE, {"min_ess": 400}, True, "hmc"),
        (LARGE, {"start": "teacher"}, True, "hmc"),
        (LARGE, {"width": 20}, True, "hmc"),
        (replace(LARGE, noise_var=0), {}, True, "hmc"),
        (replace(LARGE, architecture="gated"), {}, True, "hmc"),
        (SMALL, {}, True, "hmc"),
        (SMALL, {}, False, "mclmc"),
    ],
)
def test_the_choice(problem, given, lengthen, sampler):
    assert resolve_options(problem, given, lengthen=lengthen).sampler == sampler


def test_a_checkpoint_keeps_its_sampler(tmp_path):
    checkpoint = tmp_path / "chains.npz"
    first = sample(SMALL, lengthen=False, budget=1500, checkpoint=checkpoint)
    tighter = sample(SMALL, rtol=0.001, budget=3000, checkpoint=checkpoint)
    assert first.sampler == tighter.sampler == "mclmc"
    assert tighter.gradients > first.gradients


def test_mclmc_pays_for_swaps_before_every_second_draw():
    posterior = sample(SMALL, sampler="mclmc", step_size=0.5, budget=1500, lengthen=False)
    gradients = posterior.to_arviz().sample_stats["n_steps"].values[0]
    assert set(np.abs(np.diff(gradients[-4:]))) == {2}
