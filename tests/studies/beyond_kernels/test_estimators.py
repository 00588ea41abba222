"""The mean-field network and the kernel, against their predictions."""

from dataclasses import replace

import numpy as np
import pytest

from baselines import HarmonicRidge, MeanField
from bayes_fl import IndexProblem, studies
from evaluation import score

ZONAL = IndexProblem(d=20, n=4000, link="gegenbauer:0.6:0.45")


def test_the_network_goes_ten_times_below_the_kernel_which_stays_above_the_floor():
    teacher, X, y = ZONAL.draw()
    network, kernel = (
        score(estimator.fit(X, y), teacher)["error"] for estimator in (MeanField(), HarmonicRidge())
    )
    assert 10 * network < kernel
    assert studies.kernel_floor(ZONAL.link, 4000, 20) < kernel


def test_the_kernel_is_exact_once_the_samples_span_all_harmonics():
    teacher, X, y = replace(ZONAL, d=5, n=200).draw()
    assert score(HarmonicRidge().fit(X, y), teacher)["error"] < 1e-10


@pytest.mark.slow
def test_the_trained_network_follows_the_population():
    teacher, X, y = replace(ZONAL, n=60_000).draw()
    model = MeanField(1024, learning_rate=0.02, steps=400).fit(X, y)
    population = studies.population_dynamics(ZONAL.link, 20, 8)
    gaps = np.transpose(
        [function._sums(teacher.rows)[:, 0] - [0.6, 0.45] for function in model.functions_]
    )
    worst = np.abs(
        gaps - [np.interp(model.times_, population.times, gap) for gap in population.gaps]
    ).max()
    print(f"largest difference in a gap: {worst:.4f}")
    assert worst < 0.03
