import json
import tracemalloc
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from bayes_fl import InputError, Problem

PROBLEM = Problem(d=8, k=3, n=2500, noise_var=0.1, seed=4)


@pytest.mark.parametrize("size", [1, 700, 1024, 10_000])
@pytest.mark.parametrize(
    "change", [{}, {"likelihood": "student-t:4"}, {"inputs": "power:1"}, {"inner": [4]}], ids=str
)
def test_the_first_samples_of_a_stream_are_those_of_a_draw(size, change):
    problem = replace(PROBLEM, **change)
    _, X, y = problem.draw()
    batches = islice(replace(problem, n=10**9).stream(size), -(-2500 // size))
    streamed = [np.concatenate(parts)[:2500] for parts in zip(*batches, strict=True)]
    assert np.array_equal(streamed[0], X) and np.array_equal(streamed[1], y)


def test_it_ends_at_n_and_goes_on_from_a_stored_position():
    first, second = PROBLEM.stream(1100), PROBLEM.stream(1100)
    next(first)
    second.seek(json.loads(json.dumps(first.position)))
    labels = [y for _, y in second]
    assert list(map(len, labels)) == [1100, 300] and np.array_equal(
        np.concatenate(labels), PROBLEM.draw().y[1100:]
    )


def test_it_holds_no_more_than_a_few_batches():
    tracemalloc.start()
    assert sum(len(y) for _, y in replace(PROBLEM, n=10**6).stream(1000)) == 10**6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 4 * 8 * 10**6


def test_a_bad_batch_size():
    with pytest.raises(InputError, match="batch_size"):
        PROBLEM.stream(0)
