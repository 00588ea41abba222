"""One phase, from its starts. `_free_energy.py` defines the symbols.

Two steps alternate until they agree. The candidates' means climb Phi, given how often each is held
and at which readouts. Then the states are summed about that maximum, which updates those
frequencies.

The climb is by L-BFGS. Iterating the stationarity equations, as message passing does, is unstable
along each mean and loses features.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit, logsumexp

from bayes_fl.numerics import unit_rows
from bayes_fl.tap._free_energy import Maximum, Occupancy, Point, TapTarget, free_entropy
from bayes_fl.tap._matchings import CHAINS, Matchings, draw_matchings
from bayes_fl.tap._mean_field import Guess, MeanFieldTheory
from bayes_fl.tap._mixture import Phase, PhaseCandidates, counted_log_odds
from bayes_fl.tap._smoothing import gaussian_weights
from bayes_fl.tap._surrogate import Profiles, weigh_candidates

_ROUNDS = 10
_BUDGET = 80  # evaluations a round
_DRAWS = (12, 30)  # the fewest and most of a chain in a round: more candidates each matter less
_LEAST_SHARE = 0.03  # with which a doubtful candidate enters Phi, so that its mean keeps climbing
_HOPELESS = -10.0  # log odds
_TOLERANCE = 3e-7  # nats for each learned weight. The error falls short by about its square root.
_SETTLED = 3e-3  # the change of the posterior mean in a round, as a share of T
_MEMORY = 12  # of L-BFGS
_LOG_VARIANCES = (-60.0, 1.5)  # bounds that only a wild trial step meets


class Starts(NamedTuple):
    """Where the candidates begin. The proposals themselves come first."""

    rows: np.ndarray
    sources: np.ndarray  # the index of each one's proposal
    wanted: np.ndarray  # False for one that only fills the shape


def refine(
    target: TapTarget,
    readouts: np.ndarray,
    theory: MeanFieldTheory,
    guess: Guess,
    starts: Starts,
    rng: np.random.Generator,
    report: Callable[[float, str], None],
) -> Phase:
    """Return the phase that is reached from the `starts`, with the `guess` for the first round."""
    count, d = starts.rows.shape
    sources = starts.sources
    is_original = sources == np.arange(count)
    draws = int(np.clip(1600 // count, *_DRAWS))

    gaps = np.minimum(guess.gaps[sources], 1 - target.wall)
    point = Point(
        means=np.sqrt(1 - gaps)[:, None] * starts.rows,
        log_variances=np.log(gaps),
        free_mean=np.zeros(d),
        intercept=0.0,
    )
    # A candidate is active while its mean climbs, and has been tried once it was ever active.
    active = tried = guess.hopeful[sources] & starts.wanted
    expected = expit(guess.log_odds / np.sqrt(1 + guess.scatter**2 / 3))
    held = shares = expected[sources] * (active & is_original)
    mean_readouts = readouts[sources]
    readout_squares = mean_readouts**2
    rows = np.tile(np.where(held > 0.5, sources, readouts.size), (CHAINS, 1))
    total = cavity = guess.total
    evaluations = 0

    for index in range(_ROUNDS):
        is_rough = index == 0
        shares = _with_least_shares(shares, active, readout_squares, target.readout_power)
        occupancy = Occupancy(shares, shares * mean_readouts, shares * readout_squares)
        tolerance = _TOLERANCE * d * (1 + held.sum())
        allowed = 1000 * tolerance if is_rough else tolerance
        found = maximise(target, occupancy, point, total, cavity, allowed, _BUDGET)
        point = found.point
        evaluations += found.evaluations

        profiles = weigh_candidates(target, readouts, occupancy, found, competing=tried)
        has_a_chance = active | (tried & (profiles.log_weights.max(axis=1) > _HOPELESS))
        effort = has_a_chance * (0.2 + np.sqrt(held * (1 - held))) + 1e-30
        matchings = draw_matchings(profiles, effort, rows, draws // 2 if is_rough else draws, rng)
        rows = matchings.rows[-1]
        log_odds = _log_odds(profiles, matchings)

        earlier_amplitudes = held * mean_readouts
        earlier_total = total
        candidates = _candidates(sources, found, profiles, matchings)
        held = candidates.held
        mean_readouts = candidates.readouts
        readout_squares = candidates.readout_squares
        shares = held * _wall_discount(target, found, candidates)
        total, cavity = map(float, profiles.surrogate.variances(matchings.sums)[:2])
        status = f"about {held.sum():.0f} features, {evaluations} evaluations"
        report(1 - 0.5 ** (index + 1), status)

        moved = (held * mean_readouts - earlier_amplitudes) * candidates.cosines**3
        change = np.sum(moved**2) * target.table.power / total
        unsettled = max(change, abs(np.log(total / earlier_total)) / 4) / _SETTLED
        is_done = not is_rough and unsettled < 1 and found.remaining < 10 * tolerance
        if is_done or index == _ROUNDS - 1:
            break
        fresh = theory.at(total).hopeful[sources] & starts.wanted & ~tried
        active = fresh | (tried & (log_odds > (2 * _HOPELESS if is_rough else _HOPELESS)))
        tried = tried | fresh

    faults = []
    if found.remaining > 1000 * tolerance:
        faults.append(f"the optimiser stopped about {found.remaining:.2g} nats short of a maximum")
    if unsettled > 3:
        faults.append(f"the states' weights were still changing after {_ROUNDS} rounds")
    proposal_odds = np.minimum(theory.at(total).log_odds, _HOPELESS)
    proposal_odds[sources[is_original & tried]] = log_odds[is_original & tried]
    free_scale = np.sqrt(found.moments.free_variance) or np.inf
    intercept = target.intercept + target.intercept_scale * point.intercept
    return Phase(
        candidates=candidates,
        states=matchings.rows.reshape(-1, count),
        free_mean=point.free_mean * target.table.slope / free_scale,
        linear=found.moments.linear,
        intercept=float(intercept + occupancy.readouts @ found.moments.offsets),
        log_odds=proposal_odds,
        variance=float(profiles.surrogate.error(matchings.sums)),
        log_sum=matchings.log_sum,
        evaluations=evaluations,
        faults=tuple(faults),
    )


def _with_least_shares(
    shares: np.ndarray, active: np.ndarray, readout_squares: np.ndarray, readout_power: float
) -> np.ndarray:
    """Return the shares with the active ones raised, as far as the free readouts can pay for it."""
    extra = np.maximum(_LEAST_SHARE - shares, 0) * active
    spare = max(readout_power - shares @ readout_squares, 0)
    return shares + extra * min(1, spare / max(2 * extra @ readout_squares, 1e-300))


def _wall_discount(target: TapTarget, found: Maximum, candidates: PhaseCandidates) -> np.ndarray:
    """Return a factor below 1 for each mean that the wall holds up, as it overstates its bands."""
    overlaps = np.maximum(1 - found.moments.variances / candidates.norms, 0.01)
    discount = np.minimum(candidates.cosines**3 / overlaps**1.5, 1)
    return np.where(overlaps < target.wall, discount, 1)


def _log_odds(profiles: Profiles, matchings: Matchings) -> np.ndarray:
    """Return each candidate's log odds of being held.

    They are counted where both outcomes were drawn, and otherwise summed over the open rows.
    """
    placed = matchings.shares[:, :-1]
    open_rows = np.maximum(1 - placed.sum(axis=0) + placed, 1e-9)
    summed = logsumexp(profiles.log_weights + np.log(open_rows), axis=1)
    draws = matchings.rows[..., 0].size
    return counted_log_odds(placed.sum(axis=1), least=8 / draws, estimates=summed)


def _candidates(
    sources: np.ndarray, found: Maximum, profiles: Profiles, matchings: Matchings
) -> PhaseCandidates:
    """Return averages over the draws that hold each candidate.

    One band stands for all of a candidate's: that with their mean cubic term, which leads its
    function.
    """
    count, k = profiles.log_weights.shape
    every = np.arange(count)
    # A last draw of tiny weight puts each in its best place, in case no other draw holds it.
    best_rows = profiles.log_weights.argmax(axis=1)
    best_bands = profiles.log_chances[every, best_rows].argmax(axis=1)
    rows = np.vstack([matchings.rows.reshape(-1, count), best_rows])
    bands = np.vstack([matchings.bands.reshape(-1, count), best_bands])
    weights = 1.0 * (rows < k)
    weights[-1] = 1e-12

    def mean(values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=weights)

    u = profiles.cosines[every, bands]
    readouts = profiles.surrogate.readouts[rows]
    cubes = u**3
    return PhaseCandidates(
        sources=sources,
        directions=unit_rows(found.point.means),
        held=weights[:-1].mean(axis=0),
        norms=profiles.norms,
        cosines=np.minimum(np.cbrt(mean(cubes)), 1),
        cosine_variances=np.maximum(mean(u**2) - mean(u) ** 2, 0),
        readouts=mean(readouts * cubes) / mean(cubes),
        readout_squares=mean(readouts**2),
    )


def maximise(
    target: TapTarget,
    occupancy: Occupancy,
    start: Point,
    total: float,
    cavity: float,
    tolerance: float,
    budget: int,
) -> Maximum:
    """Return the top of a climb that ends when `tolerance` nats remain, or the `budget` is spent.

    `total` and `cavity` are guesses of T and N.
    """
    preconditioner = _Preconditioner(target, occupancy, start, total, cavity)
    coupling = target.n / start.means.shape[1] / total

    def evaluate(vector: np.ndarray) -> tuple[Maximum, np.ndarray]:
        point = preconditioner.move(start, vector)
        value, gradient, moments = free_entropy(target, occupancy, coupling, point)
        slope = preconditioner.slope(gradient)
        return Maximum(point, moments, value, remaining=float(slope @ slope / 2)), slope

    origin = np.zeros(preconditioner.size)
    first, first_slope = evaluate(origin)
    best = first
    evaluations = 1
    # SciPy's first step has length 1, so the unit of length is set to that of a Newton step.
    unit = 0.7 * min(np.linalg.norm(first_slope), np.sqrt(origin.size))

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best, evaluations
        if not vector.any():
            return -first.value, -unit * first_slope
        reached, slope = evaluate(unit * vector)
        evaluations += 1
        if reached.value > best.value:
            best = reached
        return -reached.value, -unit * slope

    def stop(intermediate_result: OptimizeResult) -> None:
        if best.remaining < tolerance:
            raise StopIteration

    if best.remaining >= tolerance:
        options = {"maxcor": _MEMORY, "maxfun": budget, "maxls": 8, "ftol": 0, "gtol": 0}
        minimize(loss, origin, jac=True, method="L-BFGS-B", callback=stop, options=options)
    return best._replace(evaluations=evaluations)


class _Preconditioner:
    """Coordinates in which the expected curvature of Phi is 1.

    A vector of them is a flat table, with a line for each candidate and one for the free rows. The
    first column moves the log variances and the intercept, and the others move the means. For each
    input coordinate, the means have the curvature diag(c) + (n/N) gamma gamma^T.
    """

    def __init__(
        self, target: TapTarget, occupancy: Occupancy, point: Point, total: float, cavity: float
    ) -> None:
        table = target.table
        n = target.n
        d = point.means.shape[1]
        held, readouts, squares = occupancy
        q = point.overlaps
        a = np.exp(point.log_variances)
        tilts = table.moments(q + a)[1]
        mean_square_slope = np.sum(gaussian_weights(q) * table.smooth(a).slopes ** 2, axis=1)
        steepness = np.maximum(mean_square_slope - tilts**2, 0)
        curvature = np.append(d * held + n / np.sqrt(total * cavity) * squares * steepness, d)
        self._mean_scales = _inverse_root(curvature)

        free_gain = np.sqrt(max(target.readout_power - squares.sum(), 0) * target.free_slope)
        gains = np.append(readouts * (table.slope + tilts), free_gain)
        gamma = np.sqrt(n / cavity) * self._mean_scales * gains
        root = np.sqrt(1 + gamma @ gamma)
        self._rank_one = gamma / np.sqrt(root * (1 + root))  # (I + g g^T)^(-1/2) = I - r r^T

        intercept_curvature = 1 + n * target.intercept_scale**2 / cavity
        self._other_scales = _inverse_root(np.append(d / 2 * held, intercept_curvature))
        self.size = (d + 1) * curvature.size

    def move(self, point: Point, vector: np.ndarray) -> Point:
        """Return the point moved by this vector."""
        steps = vector.reshape(self._mean_scales.size, -1)
        means = self._mean_scales[:, None] * self._decouple(steps[:, 1:])
        others = self._other_scales * steps[:, 0]
        return Point(
            means=point.means + means[:-1],
            log_variances=np.clip(point.log_variances + others[:-1], *_LOG_VARIANCES),
            free_mean=point.free_mean + means[-1],
            intercept=point.intercept + others[-1],
        )

    def slope(self, gradient: Point) -> np.ndarray:
        """Return the gradient in these coordinates."""
        by_means = np.vstack([gradient.means, gradient.free_mean])
        means = self._decouple(self._mean_scales[:, None] * by_means)
        others = self._other_scales * np.append(gradient.log_variances, gradient.intercept)
        return np.column_stack([others, means]).ravel()

    def _decouple(self, rows: np.ndarray) -> np.ndarray:
        return rows - np.outer(self._rank_one, self._rank_one @ rows)


def _inverse_root(curvature: np.ndarray) -> np.ndarray:
    """Return 1/sqrt(curvature), and 0 for a candidate that no state holds, which then stays put."""
    return np.divide(1, np.sqrt(curvature), out=np.zeros_like(curvature), where=curvature > 0)
