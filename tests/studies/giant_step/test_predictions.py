"""The deterministic values behind the study of one giant step."""

import pytest

from bayes_fl import studies


def test_spike_thresholds_and_counts():
    assert [studies.spike_threshold(degree) for degree in (1, 2, 3, 4)] == [0, 1 / 4, 1 / 3, 3 / 8]
    exponents = 0, 0.1, 0.3, 0.35, 0.38
    for activation, counts in {"hermite:1:1:1:1": [0, 1, 2, 3, 4], "relu": [0, 1, 2, 2, 3]}.items():
        assert [studies.spike_count(exponent, activation) for exponent in exponents] == counts


def test_with_many_samples_two_spikes_leave_a_third_of_the_quadratic_part():
    """The limit that Moniri and others state: the noise, (2/3) t_2^2, and the degrees above 2."""
    limits = studies.giant_step_limits("hermite:1:0.5:0.1", 10**9, 200, 400, noise_var=0.25)
    assert limits.train_losses[2] == pytest.approx(0.25 + 2 / 3 * 0.25 + 6 * 0.01, rel=1e-3)
