"""From a user's units to the prior's, in which columns and labels have unit variance.

The *inputs* are the standardised columns, rotated to their principal axes. The *white* inputs are
those divided by their standard deviations. Both count a rare category or gap as a frequent one.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_fl.inference._model import Model, likelihood_of
from bayes_fl.inference.tables import Data, Encoding, is_constant, resolution, some_rows
from bayes_fl.likelihood import CLASS_NOISE, GAUSSIAN, Likelihood
from bayes_fl.utils import InputError, listed
from bayes_fl.verdict import Finding

# Of the largest variance. A direction with less may be the rounding of a column that repeats
# others.
_WEAK = 1e-9
_EXACT = 1e-14  # of the columns' sizes: a direction that varies by less is an exact repetition
_PART = 0.05  # of a direction's largest weight: a column with less is not named as a part of it
# A column may be this many times larger than what it alone says. 16 bits are then left.
_FLOAT32_REACH = 256.0
_EVEN_SPLIT = 0.25  # the variance of an input that is 1 in half the rows, and 0 in the others
_COMPARED_ROWS = 4096
_COMPARED_COLUMNS = 512


class Scaling(NamedTuple):
    centre: np.ndarray
    projection: np.ndarray  # (column, input)
    label_centre: Any  # a number, or one for each target
    label_scale: Any
    input_sds: Any = 1.0  # one for all inputs, or one for each; their mean square is 1
    doubts: tuple[Finding, ...] = ()  # about what was left out

    @property
    def to_white(self) -> np.ndarray:
        """The matrix from the centred columns to the white inputs."""
        return self.projection / self.input_sds

    def inputs(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.projection

    def white_inputs(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.to_white

    def labels(self, y: np.ndarray) -> np.ndarray:
        return (np.asarray(y, float) - self.label_centre) / self.label_scale


class _Axes(NamedTuple):
    """Principal axes of the standardised columns."""

    directions: np.ndarray  # (column, axis), orthonormal
    sds: np.ndarray


def fit_scaling(data: Data) -> Scaling:
    """Return the scaling under which the prior ignores how columns are shifted or scaled.

    A direction in which they do not vary, or only by rounding, is left out.
    """
    n = len(data.y)
    centre = data.X.mean(axis=0, dtype=float)
    label_centre = data.y.mean(axis=0, dtype=float)
    varies = np.array([not is_constant(column) for column in data.X.T])
    if not varies.any():
        raise InputError("Every column of X is constant.")
    covariance = np.zeros((centre.size, centre.size))
    variance = np.zeros(data.y.shape[1:])
    with np.errstate(all="ignore"):
        for X, y in data.blocks():
            covariance += (X - centre).T @ (X - centre) / n
            variance += np.sum((y - label_centre) ** 2, axis=0) / n
        inverse_sds = np.where(varies, np.diag(covariance) ** -0.5, 0)
    labels_vary = np.all((variance > 0) & (variance < np.inf))
    if not (np.isfinite([*covariance, inverse_sds]).all() and labels_vary):
        raise InputError("The squares of the data overflow or vanish. Rescale the columns.")

    values, vectors = np.linalg.eigh(covariance * inverse_sds * inverse_sds[:, None])
    kept = values > _WEAK * values[-1]
    axes = _Axes(vectors[:, kept], np.sqrt(values[kept]))

    doubts = []
    only_rounding = np.flatnonzero((np.ptp(data.X, axis=0) > 0) & ~varies)
    if only_rounding.size:
        names = listed([data.column_name(index) for index in only_rounding])
        doubts.append(Finding("rounding", f"left out as constant up to rounding: column {names}"))
    if kept.sum() < varies.sum():
        finer, rounded = _above_rounding(data, centre, inverse_sds)
        axes = finer if finer.sds.size > axes.sds.size else axes
        if rounded:
            sentence = f"columns {listed(rounded)} repeat one another but for their last digits"
            doubts.append(Finding("rounding", f"{sentence}, which are left out"))
    if data.encoding:
        added = _added_variances(data.encoding, np.diag(covariance)) * inverse_sds**2
        axes = _tempered(axes, added)
        inverse_sds = inverse_sds / np.sqrt(1 + added)
    usual_sd = np.sqrt(np.mean(axes.sds**2))  # above 1 if columns repeat one another
    return Scaling(
        centre=centre,
        projection=inverse_sds[:, None] * axes.directions / usual_sd,
        label_centre=label_centre,
        label_scale=np.sqrt(variance),
        input_sds=axes.sds / usual_sd,
        doubts=tuple(doubts),
    )


def _added_variances(encoding: Encoding, variances: np.ndarray) -> np.ndarray:
    """Return what to add to each column's variance, so as not to magnify rare categories and gaps.

    With unit variance, an input that is 1 in a few rows would swamp all others in those rows. So
    each such input counts as if it split the rows evenly, and a filled one as if it were known.
    """
    added = np.zeros(len(variances))
    indicators = encoding.indicators()
    added[indicators] = np.maximum(_EVEN_SPLIT - variances[indicators], 0)
    for fill in encoding.fills:
        added[fill.place] = fill.lost_variance
    return added


def _tempered(axes: _Axes, added: np.ndarray) -> _Axes:
    """Return the axes of columns that have this much more variance, and are standardised again.

    They span only what varies in the data. A covariance would lose the weakest, so this works on
    its roots.
    """
    shrinkage = (1 + added) ** -0.5
    of_data = (shrinkage[:, None] * axes.directions * axes.sds).T
    _, sds, span = np.linalg.svd(of_data, full_matrices=False)
    of_added = (shrinkage * np.sqrt(added) * span).T
    _, sds, rotation = np.linalg.svd(np.vstack([np.diag(sds), of_added]), full_matrices=False)
    return _Axes((rotation @ span).T, sds)


def for_likelihood(scaling: Scaling, model: Model, data: Data) -> Scaling:
    """Return the scaling with the labels' centre and scale that suit the model's likelihood."""
    likelihood = likelihood_of(model)
    if likelihood == GAUSSIAN:
        return scaling
    centre, scale = label_scales(data.y, likelihood)
    if likelihood.has_classes:  # they have no units, so their noise sets those of the output
        scale = ((model.noise_var or 1) / CLASS_NOISE) ** 0.5
    return scaling._replace(label_centre=centre, label_scale=scale)


def label_scales(y: np.ndarray, likelihood: Likelihood) -> tuple[Any, Any]:
    """Return the centre and the scale of the labels, or a vector of each for several targets."""
    centres, scales = np.apply_along_axis(likelihood.label_scale, 0, y.astype(float))
    return centres, scales


def _above_rounding(
    data: Data, centre: np.ndarray, inverse_sds: np.ndarray
) -> tuple[_Axes, list[str]]:
    """Return the axes of all that varies by more than rounding, and the columns of the rest.

    A covariance has lost half the digits, so this takes the singular values of the standardised
    columns themselves.
    """
    triangle = np.empty((0, centre.size + 1))
    for X, y in data.blocks():
        # The ones absorb the rounding of the centre.
        block = np.column_stack([np.ones(len(y)), (X - centre) * inverse_sds])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    _, sds, directions = np.linalg.svd(triangle[1:, 1:] / np.sqrt(len(data.y)), full_matrices=False)
    steps = np.array([resolution(column) for column in data.X.T]) * inverse_sds
    if data.encoding:
        steps[data.encoding.indicators()] = 0  # their 0 and 1 are exact
    sizes = np.array([np.abs(column).max() for column in data.X.T]) * inverse_sds
    is_inexact = sds > _EXACT * max(1.0, float(np.linalg.norm(sizes)))
    is_strong = sds**2 > _WEAK * sds[0] ** 2
    is_resolved = sds > np.linalg.norm(directions * steps, axis=1)
    kept = is_strong | (is_inexact & is_resolved)

    weights = np.abs(directions[is_inexact & ~kept])
    is_part = np.any(weights > _PART * weights.max(axis=1, keepdims=True), axis=0)
    names = [data.column_name(index) for index in np.flatnonzero(is_part)]
    return _Axes(directions[kept].T, sds[kept]), names


def beyond_float32(data: Data) -> list[str]:
    """Return the columns that are so much larger than their own part that float32 blurs it."""
    rows = some_rows(len(data.y), _COMPARED_ROWS)
    table = np.column_stack([data.X[rows], data.y[rows]]).astype(float)
    names = [f"column {data.column_name(index)}" for index in range(data.X.shape[1])]
    names.append("the target")
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.mean(table**2, axis=0))
        gains = np.array([0.0 if is_constant(column) else 1 / column.std() for column in table.T])
    can_whiten = np.isfinite(sizes * gains).all() and gains[-1] > 0
    if can_whiten and table.shape[1] <= min(_COMPARED_COLUMNS, len(table) / 2):
        # Also without the target, which hides a difference of inputs that it repeats exactly.
        for count in (len(names) - 1, len(names)):
            if gains[:count].any():
                to_white = fit_scaling(Data(table[:, :count], table[:, -1], None)).to_white
                gains[:count] = np.maximum(gains[:count], np.linalg.norm(to_white, axis=1))
    reaches = zip(names, sizes * gains, strict=True)
    return [name for name, reach in reaches if not reach <= _FLOAT32_REACH]
