"""Results as text for the terminal."""

from datetime import timedelta
from typing import Any

from bayes_fl.teacher import CLASS_SCORES
from bayes_fl.theory import Theory
from bayes_fl.utils import machine_memory
from bayes_fl.verdict import Result, aligned, interval_text, overlaps_text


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
        lines["layer_overlaps"] = overlaps_text(found["layer_overlaps"])
    return {name.replace("_", " "): text for name, text in lines.items()}


def beside_theory(result: Result, theory: Theory | None) -> str:
    """Return a result's text with a line for the theory, which had no part in it."""
    if theory is None:
        return result.describe()
    name = "theory's optimum" if getattr(result, "mismatched", False) else "theory"
    return result.describe(
        {name: f"{theory.error:.5g}, k_c = {theory.k_c}, k_spinodal = {theory.k_spinodal}"}
    )


def describe_fit(row: dict[str, Any]) -> str:
    lines = {"method": row["label"]} | ({"width": str(row["width"])} if row["width"] else {})
    lines |= {"tuned": row["tuned"]} if row["tuned"] else {}
    lines["error"] = f"{row['error']:.5g}" + (
        f" +- {row['error_se']:.2g}" if row["error_se"] else ""
    )
    if row["error_interval_low"] is not None:
        lines["90% interval"] = interval_text(
            (row["error_interval_low"], row["error_interval_high"])
        )
    lines["ratio"] = "none: there is no converged optimum to divide by"
    if row["ratio"] is not None:
        ratio = f"{row['ratio']:.2f}" if row["ratio"] < 10 else f"{row['ratio']:,.0f}"
        lines["ratio"] = (
            f"{ratio} times the optimum, {row['reference_error']:.5g} ({row['reference_kind']})"
        )
    if (
        row["reference_kind"] == "theory"
        and (scatter := (2 / max(1, row["k_c"]) / row["d"]) ** 0.5) > 0.1
    ):
        lines["caution"] = (
            f"the theory is for large d; this instance's own optimum may differ by {scatter:.0%} or more"
        )
    lines |= _of_classes_and_layers(row, "reference_")
    if row["squared_overlap"] is not None:
        lines["squared overlap"] = f"{row['squared_overlap']:.4f}"
    if row["features_found"] is not None:
        lines["features found"] = f"{row['features_found']}" + (
            "" if row["k_c"] is None else f"; k_c = {row['k_c']}"
        )
    if row["error_missed"] is not None:
        lines["error from"] = ", ".join(
            f"{part} {row[f'error_{part}']:.3g}" for part in ("missed", "estimation", "spurious")
        )
    if row["gap_rest"] is not None and row["error"] > row["reference_error"]:
        lines["gap from"] = (
            f"failing to specialise {row['gap_specialisation']:.3g}, the rest {row['gap_rest']:.3g}"
        )
    lines["time"] = f"{row['seconds']:.1f} s"
    return aligned(lines | {name: row[name] for name in ("note", "message") if row[name]})


def _teacher(cell: dict[str, Any]) -> str:
    if cell.get("link"):
        return cell["link"]
    readout, inputs = (
        law if isinstance(law, str) else "custom"
        for law in (cell["readout"], cell.get("inputs", ""))
    )
    given = {"inputs": inputs, "likelihood": cell.get("likelihood"), "inner": cell.get("inner")}
    return " ".join(
        [
            cell["activation"],
            readout,
            *(f"{name}={value}" for name, value in given.items() if value),
        ]
    )


def describe_plan(listed: dict[str, Any]) -> str:
    lines = [
        f"{cell['key']}  {'done' if cell['done'] else 'to do':5}  "
        f"{cell['seconds']:7.1f} s  {cell['memory'] / 1e9:5.1f} GB  "
        f"d={cell['d']} k={cell['k']} n={cell['n']} noise_var={cell['noise_var']:g} {_teacher(cell)} "
        f"seed={cell['seed']}  {cell['label']}"
        for cell in listed["cells"]
    ]
    time = timedelta(seconds=round(min(listed["seconds"], 1e10)))
    optima = (
        f", and {listed['optima_to_compute']} optima for their ratios"
        if listed["optima_to_compute"]
        else ""
    )
    total = f"{listed['to_compute']} of {len(lines)} cells to compute{optima}: roughly {time} with {listed['jobs']} job(s)."
    if too_large := sum(
        cell["memory"] > machine_memory() for cell in listed["cells"] if not cell["done"]
    ):
        total += f" {too_large} need more memory than this machine has."
    return "\n".join([*lines, total])
