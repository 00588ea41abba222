"""The panels of `Posterior.plot`. Only that method imports this module, and with it Matplotlib.

Each `posterior` here is a `Posterior`, whose class cannot be named without a cycle of imports.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rcParams, ticker
from matplotlib.axes import Axes

from bayes_fl.posterior._options import FOLLOWING
from bayes_fl.posterior._side_history import SIDES_GROUP
from bayes_fl.utils import InputError, choice

_PANELS = ("sides", "overlaps", "error")
_PANEL_INCHES = (4.2, 3.4)
_ORIGINS = {
    "teacher": "chains from the teacher",
    "tap": "chains from TAP's states",
    "blind": "chains that never saw the teacher",
}
_WITH_LEGEND = 1.35  # a panel's height with room for its legend, relative to that without
_WIDE_RANGE = 30  # errors that differ by more than this factor get a logarithmic axis


class _Student(NamedTuple):
    label: str
    error: float
    se: float


def plot_posterior(
    posterior: Any, panel: str | None, students: Mapping[str, Any] | None, ax: Any
) -> Any:
    """Draw the panels, and return their axes. `Posterior.plot` describes the arguments."""
    scored = _read_students({} if students is None else students)
    panels = _chosen_panels(posterior, panel, has_students=bool(scored))
    axes = _new_axes(len(panels)) if ax is None else _given_axes(ax, panels)
    for name, own in zip(panels, axes, strict=True):
        if name == "sides":
            _draw_sides(own, posterior)
        elif name == "overlaps":
            _draw_overlaps(own, posterior)
        else:
            _draw_errors(own, posterior, scored)
        if not posterior.converged:
            own.set_title(f"{own.get_title()}\n(NOT CONVERGED)")
    return axes[0] if len(axes) == 1 else axes


def _read_students(students: Mapping[str, Any]) -> list[_Student]:
    if not isinstance(students, Mapping) or "error_se" in students:
        raise InputError('students must give each a label, as in {"Adam": score(adam, teacher)}.')
    return [_read_student(str(label), given) for label, given in students.items()]


def _read_student(label: str, given: Any) -> _Student:
    if isinstance(given, Mapping):
        error = given.get("error")
        se = given.get("error_se")
    else:
        error = getattr(given, "error", given)
        se = getattr(given, "error_se", None)
    if getattr(error, "shape", None) == ():  # a scalar of NumPy or JAX
        error = np.asarray(error).item()
    if not isinstance(error, Real):
        raise InputError(
            f"The student {label!r} has no error. "
            "For an estimator, give evaluation.score(estimator, teacher)."
        )
    if not 0 < float(error) < np.inf:
        raise InputError(f"The error of {label!r} must be positive and finite, not {error}.")
    return _Student(label, float(error), float(se or 0))


def _chosen_panels(posterior: Any, panel: str | None, has_students: bool) -> list[str]:
    """Return the panel that was asked for, or else all that have something to show."""
    has_sides = bool(posterior.diagnostics.get("sides"))
    has_overlaps = bool(posterior.overlaps.size)
    if panel is None:
        is_shown = {"sides": has_sides, "overlaps": has_overlaps, "error": has_students}
        return [name for name in _PANELS if is_shown[name]] or ["error"]
    choice("panel", panel, _PANELS)
    if panel == "sides" and not has_sides:
        raise InputError(f"Only the start 'both' has two sides, and this was {posterior.start!r}.")
    if panel == "overlaps" and not has_overlaps:
        raise InputError("Only a perceptron has features, so this posterior has no overlaps.")
    if panel != "error" and has_students:
        raise InputError(f"Students are drawn in the panel 'error', and not in {panel!r}.")
    return [panel]


def _new_axes(count: int) -> list[Axes]:
    from matplotlib import pyplot

    width, height = _PANEL_INCHES
    figure = pyplot.figure(figsize=(count * width, height), layout="constrained")
    return list(figure.subplots(1, count, squeeze=False)[0])


def _given_axes(ax: Any, panels: list[str]) -> list[Axes]:
    axes = list(np.ravel(np.array(ax, object)))
    if not all(isinstance(one, Axes) for one in axes):
        kind = type(ax).__name__
        raise InputError(f"ax must be a Matplotlib Axes or a sequence of them, not {kind}.")
    if len(axes) != len(panels):
        raise InputError(
            f"The panels are {', '.join(panels)}, but ax has {len(axes)}. "
            "Give one axes for each, or name a panel."
        )
    return axes


def _draw_sides(ax: Axes, posterior: Any) -> None:
    """Draw each side's own error against the length of the chains."""
    history = posterior._groups.get(SIDES_GROUP)
    drawn = []
    for index, (origin, final) in enumerate(posterior.diagnostics["sides"].items()):
        points = [(posterior.diagnostics["chain_length"], final["error"], final["error_se"])]
        if history is not None:
            earlier = history.isel(side=index)
            series = (
                earlier[name].values for name in ("chain_length", "side_error", "side_error_se")
            )
            points = [*zip(*series, strict=True), *points]
        lengths, errors, ses = np.array(points, float).T
        ax.errorbar(lengths, errors, ses, marker="os"[index], label=_ORIGINS[origin])
        drawn += errors.tolist()
    ink = rcParams["text.color"]
    ax.axhline(posterior.error, color=ink, linewidth=1, label="the result and its 90% interval")
    if np.isfinite(posterior.error_interval).all():
        ax.axhspan(*posterior.error_interval, color=ink, alpha=0.15, linewidth=0)
    ax.set(title="The two sides", xlabel="draws of each chain", ylabel="error")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:,g}")
    # The first estimates can lie below 0, and a logarithmic axis would hide them.
    if min(drawn) > 0 and max(drawn) > _WIDE_RANGE * min(drawn):
        ax.set_yscale("log")
    _add_legend_above_the_data(ax)


def _add_legend_above_the_data(ax: Axes) -> None:
    from_axes_to_data = ax.transAxes + ax.transData.inverted()
    bottom, _ = ax.get_ylim()  # this also brings the limits up to date
    _, top = from_axes_to_data.transform((0, _WITH_LEGEND))
    ax.set_ylim(bottom, top)
    ax.legend(loc="upper right", fontsize="small")


def _draw_overlaps(ax: Axes, posterior: Any) -> None:
    """Draw the mean cosine of each of the teacher's features with the draws' rows."""
    has_swaps = posterior.settings["options"].get("swaps")
    has_own_rows = posterior.start in FOLLOWING or not (has_swaps or posterior.start == "random")
    name = "overlaps" if has_own_rows else "matched_overlaps"
    overlaps = getattr(posterior, name)
    features = np.arange(overlaps.size) + 1
    ax.errorbar(features, overlaps, getattr(posterior, f"{name}_se"), fmt="o", markersize=4)
    ax.set(title="How well each feature is learned", xlabel="the teacher's feature")
    ax.set(ylabel="overlap" if has_own_rows else "matched overlap")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.update_datalim([(1, 0), (1, 1)])
    ax.autoscale_view()


def _draw_errors(ax: Axes, posterior: Any, students: list[_Student]) -> None:
    """Draw a line for the posterior and one for each student, with its ratio to the first."""
    name = "optimum" if _is_optimum(posterior) else "posterior"
    ink = rcParams["text.color"]
    ax.axvline(posterior.error, color=ink, linewidth=1)
    if np.isfinite(posterior.error_interval).all():
        ax.axvspan(*posterior.error_interval, color=ink, alpha=0.15, linewidth=0)
    ax.plot(posterior.error, 0, "D", color=ink)
    labels = [f"the {name}\n{posterior.error:.3g}"]
    for place, student in enumerate(students, 1):
        ax.errorbar(student.error, place, xerr=student.se, fmt="o")
        ratio = f" ({student.error / posterior.error:.3g}\u00d7)" if posterior.error > 0 else ""
        labels.append(f"{student.label}\n{student.error:.3g}{ratio}")
    as_typed = {"parse_math": False, "usetex": False}
    ax.set_yticks(range(len(labels)), labels, **as_typed)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    title = f"Students beside the {name}" if students else f"The {name} and its 90% interval"
    ax.set(title=title, xlabel="error")
    errors = [posterior.error, *(student.error for student in students)]
    if min(errors) > 0 and max(errors) > _WIDE_RANGE * min(errors):
        ax.set_xscale("log")
    else:
        ax.update_datalim([(0, 0)])
        ax.autoscale_view(scaley=False)
        ax.locator_params("x", nbins=4)


def _is_optimum(posterior: Any) -> bool:
    """Return whether its error is the least possible, and not merely that of one student."""
    problem = posterior.settings["problem"]
    has_given_teacher = problem.get("trained") or problem.get("weights")
    is_other_student = posterior.mismatched or posterior.collapsed_features
    return not (has_given_teacher or is_other_student or posterior.start == "random")
