"""The commands on one problem: `theory`, `tap`, `sample`, `width`, `export` and `fit`."""

import json
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import bayes_fl
from bayes_fl.model import ARCHITECTURES, weight_names
from bayes_fl.teacher import CLASS_SCORES, AnyProblem, Problem
from bayes_fl.theory import theory_or_none
from bayes_fl.utils import InputError, choice, replacing, require_writable
from bayes_fl.verdict import Result, aligned, interval_text, overlaps_text
from evaluation.cli._flags import (
    Budget,
    Checkpoint,
    Dtype,
    Json,
    MethodSettings,
    PosteriorFile,
    Text,
    number,
    option,
    parsed,
    parsed_law,
    parsed_settings,
    takes_problem,
)
from evaluation.cli._output import emit, emit_result, remark, resumable

_EXPORT_VERSION = 1
_STUDENT = "A mismatched student (by default, each setting is the teacher's)"


@takes_problem
def theory(
    problem: Problem,
    target_error: Annotated[
        Text, number("In place of --n: find the least n with this error.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict the Bayes-optimal error, k_c and the overlaps, or the samples that an error needs."""
    target = parsed(target_error=target_error)
    solved = bayes_fl.solve_theory(problem, **target)
    if not target:
        return emit(as_json, solved.summary(), solved.describe())
    n = solved.problem.n
    needed = {"samples needed": f"n = {n:,}, for an error of {target['target_error']:g}"}
    emit(as_json, {"n": n} | target | solved.summary(), solved.describe(needed))


@takes_problem
def tap(problem: Problem, as_json: Json = False) -> None:
    """Find this instance's optimal error and k_c without sampling."""
    _emit_beside_theory(as_json, bayes_fl.solve_tap(problem, progress=True), problem)


@takes_problem
def sample(
    problem: Problem,
    sampler: Annotated[
        Text, option("mclmc, hmc or nuts. Default: the fastest that is known to be right.")
    ] = None,
    start: Annotated[
        Text, option("both (default), or for a few long chains tap, guided, teacher or random.")
    ] = None,
    out: PosteriorFile = None,
    chains: Annotated[
        Text, number("Number of chains. From two sides 8 by default, and at least 6.")
    ] = None,
    rtol: Annotated[
        Text, number("Relative standard error to aim for. Default 0.01 to 0.016.")
    ] = None,
    min_ess: Annotated[Text, number("Run on to this bulk and tail ESS (20 or more).")] = None,
    max_rhat: Annotated[Text, number("Run on to this R-hat (1.05 or less).")] = None,
    budget: Budget = None,
    step_size: Annotated[Text, number("Fix the step size instead of tuning it.")] = None,
    dtype: Dtype = None,
    swaps: Annotated[
        bool | None, option("Exact moves that swap rows. Default: from both, tap or random.")
    ] = None,
    collapse_tail: Annotated[
        bool, option("Approximate weak features by noise.", "--collapse-tail")
    ] = False,
    keep_weights: Annotated[
        bool, option("Save every recorded draw's weights.", "--keep-weights")
    ] = False,
    pointwise: Annotated[
        bool, option("Save the groups for az.loo and az.compare.", "--pointwise")
    ] = False,
    lengthen: Annotated[
        bool, option("Run on until R-hat and ESS pass, if that takes under a minute.")
    ] = True,
    checkpoint: Checkpoint = None,
    student_width: Annotated[Text, number("Its number of units.", panel=_STUDENT)] = None,
    student_activation: Annotated[Text, option("As --activation.", panel=_STUDENT)] = None,
    student_readouts: Annotated[Text, option("A law or a list.", panel=_STUDENT)] = None,
    student_noise_var: Annotated[
        Text, number("The noise variance that it assumes.", panel=_STUDENT)
    ] = None,
    student_likelihood: Annotated[Text, option("As --likelihood.", panel=_STUDENT)] = None,
    as_json: Json = False,
) -> None:
    """Sample the posterior until the interval for its error can be trusted."""
    numbers = parsed(
        chains=chains,
        rtol=rtol,
        min_ess=min_ess,
        max_rhat=max_rhat,
        budget=budget,
        step_size=step_size,
        width=student_width,
        noise_var=student_noise_var,
    )
    if out:
        require_writable(out)
    with resumable(checkpoint):
        posterior = bayes_fl.sample(
            problem,
            sampler=sampler,
            start=start,
            dtype=dtype,
            swaps=swaps,
            collapse_tail=collapse_tail,
            keep_weights=keep_weights,
            pointwise=pointwise,
            lengthen=lengthen,
            activation=student_activation,
            readouts=parsed_law(student_readouts),
            likelihood=student_likelihood,
            checkpoint=checkpoint,
            progress=True,
            **numbers,
        )
    _emit_beside_theory(as_json, posterior, problem)
    if out:
        posterior.save(out)


@takes_problem
def width(
    problem: Problem,
    tolerance: Annotated[
        Text, number("Stop at this standard error of the mean count. Default 0.4.")
    ] = None,
    budget: Annotated[
        Text, number("Most gradients, over all chains. Default 60,000 to 300,000.")
    ] = None,
    dwell: Annotated[
        Text, number("Draws in each window. Default 16; dense readouts need about 64.")
    ] = None,
    sampler: Annotated[str, option("mclmc or hmc.")] = "mclmc",
    dtype: Dtype = None,
    as_json: Json = False,
) -> None:
    """Measure k_c from free energies, with no use of the theory."""
    options = parsed(tolerance=tolerance, budget=budget, dwell=dwell, dtype=dtype)
    measured = bayes_fl.measure_width(problem, sampler=sampler, progress=True, **options)
    _emit_beside_theory(as_json, measured, problem)


def _emit_beside_theory(as_json: bool, result: Result, problem: Problem) -> None:
    """Print a result with a line for the problem's theory, which had no part in it."""
    lines = {}
    if solved := theory_or_none(problem):
        name = "theory's optimum" if getattr(result, "mismatched", False) else "theory"
        lines[name] = f"{solved.error:.5g}, k_c = {solved.k_c}, k_spinodal = {solved.k_spinodal}"
    emit_result(as_json, result, lines)


@takes_problem
def export(
    problem: Problem,
    out: Annotated[Path, option("The .npz file to write.")],
    as_json: Json = False,
) -> None:
    """Write an instance's X and y, and its teacher's weights, as NumPy arrays."""
    if out.suffix.lower() != ".npz":
        raise InputError(f"--out must name an .npz file, not {str(out)!r}.")
    require_writable(out)
    teacher, X, y = problem.draw()
    of_teacher = (
        _perceptron_arrays(teacher) if problem.is_perceptron else _other_arrays(problem, teacher)
    )
    arrays = {"X": X, "y": y} | {name: one for name, one in of_teacher.items() if np.ndim(one)}
    scalars = {name: one for name, one in of_teacher.items() if name not in arrays}
    scalars |= {"problem": json.dumps(problem.settings()), "format_version": _EXPORT_VERSION}
    with replacing(out) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays, **scalars)
    shapes = {name: values.shape for name, values in arrays.items()}
    text = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    emit(as_json, {"out": str(out), "shapes": shapes}, f"Wrote {out}: {text}.")


def _perceptron_arrays(teacher: Any) -> dict[str, Any]:
    weights = teacher.weights
    arrays = {"rows": weights.rows, "readouts": teacher.readouts, "slope": teacher.activation.slope}
    inner_names = [f"inner_{layer}" for layer in range(1, len(weights.inner) + 1)]
    arrays |= dict(zip(inner_names, weights.inner, strict=True))
    bias_names = [*(f"{name}_biases" for name in inner_names), "biases"]
    arrays |= dict(zip(bias_names, weights.biases, strict=False))
    if teacher.likelihood.has_classes:
        arrays["intercept"] = weights.intercept
    if weights.inner:
        arrays["inner_mean"] = teacher.activation.hermite[0]
        arrays["inner_sd"] = np.sqrt(teacher.activation.variance)
    return arrays


def _other_arrays(problem: Problem, teacher: Any) -> dict[str, Any]:
    """Return our architectures' weights by name, and a user's by their paths after `weights`."""
    if problem.architecture in ARCHITECTURES:
        return teacher.weights | {"readouts": problem.readouts}
    import jax

    return dict(zip(weight_names(teacher.weights), jax.tree.leaves(teacher.weights), strict=True))


@takes_problem
def fit(
    problem: AnyProblem,
    method: str,
    settings: MethodSettings = None,
    optimum: Annotated[
        str, option("What the ratio divides by: auto, theory, tap or sampled.")
    ] = "auto",
    reference: Annotated[
        bool, option("Compute this instance's own optimum, by TAP or by sampling.")
    ] = True,
    checkpoint: Annotated[
        Path | None, option("Save an online pass to this file, and resume from it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit one method and compare it with the optimum. Its settings go as in `--set width=20`."""
    from evaluation.config import OPTIMA
    from evaluation.sweep import fit_one

    given = parsed_settings(settings)
    optimum = choice("optimum", optimum, OPTIMA)
    interruptible = resumable(checkpoint) if checkpoint or given.get("online") else nullcontext()
    # What an estimator prints must not land in the answer.
    with redirect_stdout(sys.stderr), interruptible:
        row = fit_one(problem, method, given, optimum, reference, checkpoint)
    if row["status"] != "ok":
        if ":" in method:  # the fault is likely in the user's own code
            remark(row["traceback"])
        remark(f"{row['label']} failed: {row['message']}")
        raise typer.Exit(2 if row["message"].startswith(InputError.__name__) else 1)
    is_given = isinstance(problem, Problem) and problem.is_given
    divisor = "reference" if is_given or not row["noise_var"] else "optimum"
    emit(as_json, row, aligned(_fit_lines(row, divisor)))


def _fit_lines(row: dict[str, Any], divisor: str) -> dict[str, str]:
    """Return what `fit` shows of a row, as a name and a text for each line."""
    lines = {"method": row["label"]}
    lines |= {name: str(row[name]) for name in ("width", "tuned") if row[name]}
    lines["error"] = f"{row['error']:.5g}" + _plus_minus(row["error_se"])
    if row["error_interval_low"] is not None:
        ends = (row["error_interval_low"], row["error_interval_high"])
        lines["90% interval"] = interval_text(ends)
    lines |= _ratio_lines(row, divisor) | _class_lines(row) | _feature_lines(row)
    lines["time"] = f"{row['seconds']:.1f} s"
    return lines | {name: row[name] for name in ("note", "message") if row[name]}


def _ratio_lines(row: dict[str, Any], divisor: str) -> dict[str, str]:
    """Return the lines on the ratio. `divisor` is the word for what it divides by."""
    lines = {"ratio": "none: there is no converged optimum to divide by"}
    if row["ratio"] is not None:
        ratio = f"{row['ratio']:.2f}" if row["ratio"] < 10 else f"{row['ratio']:,.0f}"
        optimum = f"{row['reference_error']:.5g} ({row['reference_kind']})"
        lines["ratio"] = f"{ratio} times the {divisor}, {optimum}"
    if row["reference_kind"] == "theory":
        scatter = (2 / max(1, row["k_c"]) / row["d"]) ** 0.5  # of an error in k_c d weights
        if scatter > 0.1:
            lines["caution"] = (
                "the theory is for large d; "
                f"this instance's own optimum may differ by {scatter:.0%} or more"
            )
    return lines


def _class_lines(row: dict[str, Any]) -> dict[str, str]:
    lines = {}
    for name in CLASS_SCORES:
        if row[name] is None:
            continue
        text = f"{row[name]:.4g}" + _plus_minus(row.get(f"{name}_se"))
        if row[f"reference_{name}"] is not None:
            text += f"; the optimum has {row[f'reference_{name}']:.4g}"
        lines[name.replace("_", " ")] = text
    return lines


def _feature_lines(row: dict[str, Any]) -> dict[str, str]:
    """Return the lines on what the method found of the teacher, and where its error comes from."""
    lines = {}
    if row["layer_overlaps"] is not None:
        lines["layer overlaps"] = overlaps_text(row["layer_overlaps"])
    if row["squared_overlap"] is not None:
        lines["squared overlap"] = f"{row['squared_overlap']:.4f}"
    if row["features_found"] is not None:
        learnable = "" if row["k_c"] is None else f"; k_c = {row['k_c']}"
        lines["features found"] = f"{row['features_found']}{learnable}"
    if row["error_missed"] is not None:
        parts = ("missed", "estimation", "spurious")
        lines["error from"] = ", ".join(f"{part} {row[f'error_{part}']:.3g}" for part in parts)
    if row["gap_rest"] is not None and row["error"] > row["reference_error"]:
        lines["gap from"] = (
            f"failing to specialise {row['gap_specialisation']:.3g}, the rest {row['gap_rest']:.3g}"
        )
    return lines


def _plus_minus(se: float | None) -> str:
    return f" +- {se:.2g}" if se else ""
