"""Results as text for the terminal."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from bayes_fl.teacher import CLASS_SCORES
from bayes_fl.theory import Theory
from bayes_fl.utils import machine_memory

if TYPE_CHECKING:
    from bayes_fl.inference import Inference
    from bayes_fl.posterior import Posterior
    from bayes_fl.tap import Tap
    from bayes_fl.width import Width


def _aligned(lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join(f"{name:{width}}  {text}" for name, text in lines.items())


def _with_verdict(lines: dict[str, str], result: Any) -> str:
    verdict = _aligned(lines | {"verdict": "converged" if result.converged else "NOT CONVERGED"})
    warnings = (f"Warning: {warning}." for warning in getattr(result, "warnings", ()))
    return "\n".join([verdict, *(f"  - {reason}" for reason in result.reasons), *warnings])


def _some(values: Any, form: str = ".3f") -> str:
    texts = [f"{value:{form}}" for value in values]
    return " ".join(texts if len(texts) <= 10 else [*texts[:7], "...", *texts[-2:]]) or "none"


def _of_classes_and_layers(found: Any, optimum: str = "") -> dict[str, str]:
    """From a mapping of results. The optimal scores, if any, are under the same names after the prefix `optimum`."""
    lines = {}
    for name in CLASS_SCORES:
        if found[name] is not None:
            lines[name] = f"{found[name]:.4g}"
        if se := found.get(f"{name}_se"):
            lines[name] += f" +- {se:.2g}"
        if optimum and name in lines and found[optimum + name] is not None:
            lines[name] += f"; the optimum has {found[optimum + name]:.4g}"
    if found["layer_overlaps"] is not None:
        lines["layer_overlaps"] = _some(found["layer_overlaps"])
    return {name.replace("_", " "): text for name, text in lines.items()}


def describe_theory(theory: Theory, target_error: float | None = None) -> str:
    problem, (early, late) = theory.problem, theory.exponents
    lines = {"samples needed": f"n = {problem.n:,}, for an error of {target_error:g}"} if target_error else {}
    lines |= {
        "error": f"{theory.error:.6g}",
        "of which": f"{theory.nonlinear_error:.6g} nonlinear, {theory.linear_error:.3g} for learning the linear part",
        "nonlinear error": f"{theory.estimation_error:.4g} estimation, {theory.unlearned_error:.4g} unlearned",
        "universal error": f"{theory.universal_error:.6g} without finding any feature",
        "information": f"{theory.mutual_information:.6g} nats, without the linear part",
        "k_c": f"{theory.k_c} of {problem.k} features; k_spinodal {theory.k_spinodal}",
        "k_c counts": theory.k_c_convention,
        "overlaps": _some(theory.overlaps[theory.overlaps > 0]),
    }
    lines |= _of_classes_and_layers(vars(theory))
    if theory.threshold is not None:
        lines["threshold"] = f"snr {theory.threshold:.5g} at overlap {theory.threshold_overlap:.4f}"
        lines["spinodal"] = f"snr {theory.spinodal:.5g} at overlap {theory.spinodal_overlap:.4f}"
    if theory.k_c < problem.k:
        learned, stable = theory.n_thresholds[theory.k_c], theory.n_spinodals[theory.k_c]
        lines["next feature"] = f"at n = {learned:,.0f}; stable from {stable:,.0f}"
    lines["crossover n*"] = f"{theory.n_star:,.0f}"
    lines["exponents"] = ("" if early is None else f"{early:.3f} below n*, ") + f"{late:.0f} above n*"
    lines["one instance"] = f"differs from the error by a relative standard deviation of {theory.relative_sd:.2g}"
    lines["accuracy"] = theory.accuracy
    return "\n".join([_aligned(lines), *(f"Warning: {warning}." for warning in theory.warnings)])


def _interval(ends: tuple[float, float]) -> str:
    return f"{ends[0]:.4g} to {ends[1]:.4g}"


def describe_posterior(posterior: "Posterior", theory: Theory | None) -> str:
    sides = posterior.diagnostics.get("sides")

    def estimate(name: str) -> str:
        rhat, bulk, tail = (posterior.diagnostics[kind][name] for kind in ("rhat", "ess", "ess_tail"))
        value, se = getattr(posterior, name), getattr(posterior, f"{name}_se")
        if sides:  # short chains, to which R-hat and ESS do not apply
            return f"{value:.5g} +- {se:.2g}"
        if not (rhat and bulk and tail):
            return f"{value:.5g}"
        return f"{value:.5g} +- {se:.2g}  (R-hat {rhat:.3f}, bulk ESS {bulk:.0f}, tail ESS {tail:.0f})"

    lines = {"error": estimate("error")}
    if posterior.error_interval[0] >= 0:  # not NaN
        lines |= {"90% interval": _interval(posterior.error_interval), "which covers": posterior.interval_note}
    if sides:
        lines["each side alone"] = ", ".join(f"{name} {side['error']:.4g}" for name, side in sides.items())
    if posterior.error_bounds:
        lines["bounds"] = _interval(posterior.error_bounds)
    lines["half Gibbs error"] = estimate("half_gibbs_error")
    if theory:
        lines["theory's optimum" if posterior.mismatched else "theory"] = f"{theory.error:.5g}, k_c = {theory.k_c}"
    lines |= {
        "overlaps": _some(posterior.overlaps),
        **_of_classes_and_layers(vars(posterior)),
        "features found": str(posterior.features_found),
        "run": f"{posterior.sampler}, {posterior.gradients:,} gradients, {posterior.seconds:.1f} s",
        "start": posterior.label,
    }
    if depth := posterior.diagnostics.get("tree_depth"):
        lines["tree depth"] = f"mean {depth['mean']:.1f}, largest {depth['max']}, saturated in {depth['saturated']:.1%}"
    return _with_verdict(lines, posterior)


def describe_inference(result: "Inference") -> str:
    data = result.settings["data"]
    lines = {"data": f"{data['n']:,} rows of {data['d']:,} inputs"}
    for number, sentence in enumerate(result.preparation, 1):
        lines[f"preparation {number}"] = sentence
    if classes := data.get("classes"):
        lines["classes"] = f"{classes[0]!r} and {classes[1]!r}; a prediction is the probability of {classes[1]!r}"
    for name, shown in (("noise_var", "noise variance"), ("beta", "beta"), ("features", "features")):
        if interval := getattr(result, f"{name}_interval"):
            lines[shown] = f"{getattr(result, name):.4g}, 90% interval {interval[0]:.4g} to {interval[1]:.4g}"
    if result.elpd_loo is not None:
        lines["elpd_loo"] = f"{result.elpd_loo:,.1f} +- {result.elpd_loo_se:,.1f}"
    lines["run"] = f"{result.sampler}, {result.gradients:,} gradients, {result.seconds:.1f} s"
    lines["start"] = result.label
    lines["predictions"] = "converged" if result.predictions_converged else "NOT CONVERGED"
    if se := result.diagnostics.get("prediction_se"):
        lines["predictions"] += f"; standard error {se:.2g}, posterior sd {result.diagnostics['prediction_sd']:.2g}"
    return _with_verdict(lines, result)


def describe_tap(tap: "Tap", theory: Theory | None) -> str:
    lines = {
        "error": f"{tap.error:.5g}, 90% interval {_interval(tap.error_interval)}",
        "k_c": f"{tap.k_c} of {tap.probabilities.size} features; mean count {tap.k_c_mean:.1f}",
    }
    if theory:
        lines["theory"] = f"{theory.error:.5g}, k_c = {theory.k_c}"
    lines["overlaps"] = _some(tap.overlaps)
    marginal = [i for i, energy in enumerate(tap.free_energies) if abs(energy) < 3]
    for i in marginal[:10]:
        lines[f"feature {i + 1}"] = (
            f"learned with probability {tap.probabilities[i]:.2f}; free energy {tap.free_energies[i]:+.1f}"
        )
    if len(marginal) > 10:
        lines["also marginal"] = f"{len(marginal) - 10} more; --json has them all"
    return _with_verdict(
        lines | {"run": f"{tap.evaluations:,} evaluations, {tap.seconds:.1f} s", "states": tap.label}, tap
    )


def describe_width(width: "Width", theory: Theory | None) -> str:
    lines = {
        "k_c": f"{width.k_c}, 90% interval {width.k_c_interval[0]} to {width.k_c_interval[1]}",
        "mean count": f"{width.k_c_mean:.1f} +- {width.k_c_se:.1f}",
        "bracket": f"{width.k_lower} from random starts, {width.k_upper} from teacher starts",
    }
    if theory:
        lines["theory (not used)"] = f"k_c = {theory.k_c}, k_spinodal = {theory.k_spinodal}"
    for feature in width.profiles:
        energy, se, share = (x[feature - 1] for x in (width.free_energies, width.free_energies_se, width.probabilities))
        lines[f"feature {feature}"] = f"learned with probability {share:.2f}; free energy {energy:+.1f} +- {se:.1f}"
    lines["run"] = f"{width.gradients:,} gradients, {width.seconds:.0f} s, lag {width.lag:.1f} nats"
    return _with_verdict(lines, width)


def describe_fit(row: dict[str, Any]) -> str:
    lines = {"method": row["label"]} | ({"width": str(row["width"])} if row["width"] else {})
    lines |= {"tuned": row["tuned"]} if row["tuned"] else {}
    lines["error"] = f"{row['error']:.5g}" + (f" +- {row['error_se']:.2g}" if row["error_se"] else "")
    if row["error_interval_low"] is not None:
        lines["90% interval"] = _interval((row["error_interval_low"], row["error_interval_high"]))
    lines["ratio"] = "none: there is no converged optimum to divide by"
    if row["ratio"] is not None:
        ratio = f"{row['ratio']:.2f}" if row["ratio"] < 10 else f"{row['ratio']:,.0f}"
        lines["ratio"] = f"{ratio} times the optimum, {row['reference_error']:.5g} ({row['reference_kind']})"
    if row["reference_kind"] == "theory" and (scatter := (2 / max(1, row["k_c"]) / row["d"]) ** 0.5) > 0.1:
        lines["caution"] = f"the theory is for large d; this instance's own optimum may differ by {scatter:.0%} or more"
    lines |= _of_classes_and_layers(row, "reference_")
    if row["squared_overlap"] is not None:
        lines["squared overlap"] = f"{row['squared_overlap']:.4f}"
    if row["features_found"] is not None:
        lines["features found"] = f"{row['features_found']}" + ("" if row["k_c"] is None else f"; k_c = {row['k_c']}")
    if row["error_missed"] is not None:
        lines["error from"] = ", ".join(
            f"{part} {row[f'error_{part}']:.3g}" for part in ("missed", "estimation", "spurious")
        )
    if row["gap_rest"] is not None and row["error"] > row["reference_error"]:
        lines["gap from"] = f"failing to specialise {row['gap_specialisation']:.3g}, the rest {row['gap_rest']:.3g}"
    lines["time"] = f"{row['seconds']:.1f} s"
    return _aligned(lines | {name: row[name] for name in ("note", "message") if row[name]})


def _teacher(cell: dict[str, Any]) -> str:
    if cell.get("link"):
        return cell["link"]
    readout, inputs = (law if isinstance(law, str) else "custom" for law in (cell["readout"], cell.get("inputs", "")))
    given = {"inputs": inputs, "likelihood": cell.get("likelihood"), "inner": cell.get("inner")}
    return " ".join([cell["activation"], readout, *(f"{name}={value}" for name, value in given.items() if value)])


def describe_plan(listed: dict[str, Any]) -> str:
    lines = [
        f"{cell['key']}  {'done' if cell['done'] else 'to do':5}  "
        f"{cell['seconds']:7.1f} s  {cell['memory'] / 1e9:5.1f} GB  "
        f"d={cell['d']} k={cell['k']} n={cell['n']} noise_var={cell['noise_var']:g} {_teacher(cell)} "
        f"seed={cell['seed']}  {cell['label']}"
        for cell in listed["cells"]
    ]
    time = timedelta(seconds=round(min(listed["seconds"], 1e10)))
    optima = f", and {listed['optima_to_compute']} optima for their ratios" if listed["optima_to_compute"] else ""
    total = (
        f"{listed['to_compute']} of {len(lines)} cells to compute{optima}: roughly {time} with {listed['jobs']} job(s)."
    )
    if too_large := sum(cell["memory"] > machine_memory() for cell in listed["cells"] if not cell["done"]):
        total += f" {too_large} need more memory than this machine has."
    return "\n".join([*lines, total])
