"""One phase, from its starts. Two steps alternate until they agree.

The candidates' means climb Phi, given how often each is held and at which readouts. Then the states are summed
about that maximum, which updates those frequencies.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp

from bayes_fl.numerics import unit_rows
from bayes_fl.tap._free_energy import Occupancy, Point
from bayes_fl.tap._matchings import CHAINS, Matchings, draw_matchings
from bayes_fl.tap._mean_field import Guess, MeanField
from bayes_fl.tap._mixture import Candidates, Phase
from bayes_fl.tap._optimise import Maximum, maximise
from bayes_fl.tap._profiles import Profiles, weigh_candidates
from bayes_fl.tap._target import Target

_ROUNDS = 10
_BUDGET = 80  # evaluations a round
_DRAWS = (
    12,
    30,
)  # of each chain in a round, at least and at most: with more candidates, each matters less
_LEAST_SHARE = 0.03  # with which a doubtful candidate enters Phi, so that its mean keeps climbing
_HOPELESS = -10.0  # log odds
_TOLERANCE = 3e-7  # nats for each learned weight. The error falls short by about its square root.
_SETTLED = 3e-3  # the change of the posterior mean in a round, as a share of T


class Starts(NamedTuple):
    """Where the candidates begin. The proposals themselves come first."""

    rows: np.ndarray
    sources: np.ndarray  # the index of each one's proposal
    wanted: np.ndarray  # False for one that only fills the shape


def refine(
    target: Target,
    readouts: np.ndarray,
    field: MeanField,
    guess: Guess,
    starts: Starts,
    rng: np.random.Generator,
    report: Callable[[float, str], None],
) -> Phase:
    (count, d), sources = starts.rows.shape, starts.sources
    gaps, original = np.minimum(guess.gaps[sources], 1 - target.wall), sources == np.arange(count)
    point = Point(np.sqrt(1 - gaps)[:, None] * starts.rows, np.log(gaps), np.zeros(d), 0.0)
    active = tried = guess.hopeful[sources] & starts.wanted
    held = expit(guess.log_odds / np.sqrt(1 + guess.scatter**2 / 3))[sources] * (active & original)
    rows = np.tile(np.where(held > 0.5, sources, readouts.size), (CHAINS, 1))
    share, first, second = held, readouts[sources], readouts[sources] ** 2
    total, cavity, evaluations = guess.total, guess.total, 0
    draws = int(np.clip(1600 // count, *_DRAWS))

    for index in range(_ROUNDS):
        occupancy = _occupancy(share, active, first, second, target.readout_power)
        tolerance = _TOLERANCE * d * (1 + held.sum())
        found = maximise(
            target, occupancy, point, total, cavity, tolerance * (1 if index else 1000), _BUDGET
        )
        profiles = weigh_candidates(target, readouts, occupancy, found, tried)
        open_to = active | (tried & (profiles.log_weights.max(axis=1) > _HOPELESS))
        effort = open_to * (0.2 + np.sqrt(held * (1 - held))) + 1e-30
        matchings = draw_matchings(profiles, effort, rows, draws if index else draws // 2, rng)
        point, rows, evaluations = found.point, matchings.rows[-1], evaluations + found.evaluations

        before, earlier = held * first, total
        candidates, log_odds = (
            _candidates(sources, found, profiles, matchings),
            _log_odds(profiles, matchings),
        )
        held, first, second = candidates.held, candidates.readouts, candidates.readout_squares
        total, cavity = map(float, profiles.surrogate.variances(matchings.sums)[:2])
        # A mean that the wall holds up overstates its bands, so it enters Phi with less weight.
        overlaps, cubes = (
            np.maximum(1 - found.moments.variances / profiles.norms, 0.01),
            candidates.cosines**3,
        )
        share = held * np.where(overlaps < target.wall, np.minimum(cubes / overlaps**1.5, 1), 1)
        report(
            1 - 0.5 ** (index + 1), f"about {held.sum():.0f} features, {evaluations} evaluations"
        )

        change = np.sum(((held * first - before) * cubes) ** 2) * target.spectrum.power / total
        unsettled = max(change, abs(np.log(total / earlier)) / 4) / _SETTLED
        fresh = field.at(total).hopeful[sources] & starts.wanted & ~tried
        if index == _ROUNDS - 1 or (index and unsettled < 1 and found.remaining < 10 * tolerance):
            break
        active, tried = (
            (tried & (log_odds > _HOPELESS * (1 if index else 2))) | fresh,
            tried | fresh,
        )

    faults = []
    if found.remaining > 1000 * tolerance:
        faults.append(f"the optimiser stopped about {found.remaining:.2g} nats short of a maximum")
    if unsettled > 3:
        faults.append(f"the states' weights were still changing after {_ROUNDS} rounds")
    odds = np.minimum(field.at(total).log_odds, _HOPELESS)
    odds[sources[original & tried]] = log_odds[original & tried]
    free_scale = np.sqrt(found.moments.free_variance) or np.inf
    intercept = (
        target.intercept
        + target.intercept_scale * point.intercept
        + occupancy.mean @ found.moments.offsets
    )
    return Phase(
        candidates=candidates,
        states=matchings.rows.reshape(-1, count),
        free_mean=point.free_mean * target.spectrum.slope / free_scale,
        linear=found.moments.linear,
        intercept=float(intercept),
        log_odds=odds,
        variance=float(profiles.surrogate.error(matchings.sums)),
        log_sum=matchings.log_sum,
        evaluations=evaluations,
        faults=tuple(faults),
    )


def _occupancy(
    share: np.ndarray, active: np.ndarray, first: np.ndarray, second: np.ndarray, power: float
) -> Occupancy:
    """Raise the small shares of the active candidates, as far as the free rows' readouts can pay for it."""
    extra = np.maximum(_LEAST_SHARE - share, 0) * active
    spare = max(power - share @ second, 0)
    share = share + extra * min(1, spare / max(2 * extra @ second, 1e-300))
    return Occupancy(share, share * first, share * second)


def _log_odds(profiles: Profiles, matchings: Matchings) -> np.ndarray:
    """From the frequencies where both outcomes were drawn, and otherwise from the rows that are open to each."""
    placed, least = matchings.shares[:, :-1], 8 / matchings.rows[..., 0].size
    held = placed.sum(axis=1)
    counted = logit(np.clip(held, least, 1 - least))
    open_rows = np.maximum(1 - placed.sum(axis=0) + placed, 1e-9)
    direct = logsumexp(profiles.log_weights + np.log(open_rows), axis=1)
    return np.clip(
        direct,
        np.where(held < least, -np.inf, counted),
        np.where(held > 1 - least, np.inf, counted),
    )


def _candidates(
    sources: np.ndarray, found: Maximum, profiles: Profiles, matchings: Matchings
) -> Candidates:
    """Averages over the draws that hold each candidate, and one more in its best place, in case there are none.

    One band stands for all of a candidate's: that with their mean cubic term, which leads its function.
    """
    every, best = np.arange(sources.size), profiles.log_weights.argmax(axis=1)
    rows = np.vstack([matchings.rows.reshape(-1, sources.size), best])
    bands = np.vstack(
        [
            matchings.bands.reshape(-1, sources.size),
            profiles.log_chances[every, best].argmax(axis=1),
        ]
    )
    u, A = profiles.cosines[every, bands], profiles.surrogate.readouts[rows]
    weights = 1.0 * (rows < profiles.log_weights.shape[1])
    weights[-1] = 1e-12
    first, second, third, cubic, square = (
        np.average(x, 0, weights) for x in (u, u**2, u**3, A * u**3, A**2)
    )
    return Candidates(
        sources=sources,
        directions=unit_rows(found.point.means),
        held=weights[:-1].mean(axis=0),
        norms=profiles.norms,
        cosines=np.minimum(np.cbrt(third), 1),
        cosine_variances=np.maximum(second - first**2, 0),
        readouts=cubic / third,
        readout_squares=square,
    )
