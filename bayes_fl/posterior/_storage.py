"""The posterior's netCDF file, in the layout that ArviZ 0.23 and 1.x both open."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayes_fl.likelihood import GAUSSIAN, get_likelihood
from bayes_fl.model import (
    Activation,
    ActivationLike,
    AnyNetwork,
    KnownModel,
    Network,
    as_stack,
    get_activation,
    is_built_in,
    stacked,
)
from bayes_fl.posterior._measured import PER_CHAIN
from bayes_fl.posterior._remarks import monte_carlo_interval
from bayes_fl.teacher import InputLaw, inputs_of, with_inputs
from bayes_fl.utils import InputError, __version__, netcdf_content, read_groups, require_version
from bayes_fl.verdict import Verdict

FORMAT_VERSION = 1
# `error` is one series for all chains. Copied to each of them, it would inflate ArviZ's ESS.
_GROUPS = {
    **dict.fromkeys(("error", "unweighed_error"), "across_chains"),
    **dict.fromkeys(PER_CHAIN, "posterior"),
}
_SHORT_CHAINS = (
    "These are many short chains, which are not meant to mix. The R-hat, ESS and MCSE of ArviZ assume long ones, and "
    "do not judge the error: use the attributes verdict and error_interval. Divergences, energies and the scatter "
    "between the chains' means do apply. For chains that pass R-hat and ESS, sample with min_ess=400."
)
_DIMS = {
    2: ("chain", "draw"),
    3: ("chain", "draw", "feature"),
    4: ("chain", "draw", "unit", "input"),
}
_THIRD_DIMS = {
    "layer_overlap": "layer",
    "weights": "weight",
}  # a deep model's weights are one flat vector
_INPUT_DIMS = {"deviations": ("input",), "held_out": ("row", "input")}


def encode(
    summary: dict[str, Any],
    draws: dict[str, np.ndarray],
    reservoir: np.ndarray,
    model: KnownModel,
    teacher: AnyNetwork,
    workflow: dict[str, xr.Dataset],
) -> bytes:
    groups: dict[str, dict[str, Any]] = {"posterior": {}, "across_chains": {}, "sample_stats": {}}
    for name, values in draws.items():
        groups[_GROUPS.get(name, "sample_stats")][name] = _with_dims(name, values)
    groups["predictor"] = {
        "weights": _with_dims("weights", reservoir),
        "readout": ("unit", model.readouts),
    }
    stack = as_stack(teacher)
    axes = ["input", *(f"inner_{number}" for number in range(1, len(stack.layers))), "feature"]
    groups["constant_data"] = {"readout": ("feature", teacher.readouts)}
    for rows, (inputs, units) in zip(stack.layers, pairwise(axes), strict=True):
        groups["constant_data"]["teacher_rows" if units == "feature" else f"teacher_{units}"] = (
            (units, inputs),
            rows,
        )
    for name, dims in _INPUT_DIMS.items():
        if (array := getattr(inputs_of(teacher), name)) is not None:
            groups["constant_data"][f"input_{name}"] = (dims, array)
    scalars = {name: getattr(model, name) for name in ("noise_var", "intercept", "dropped_power")}
    # netCDF has no attributes that are None, bool or dict, so all the metadata is one JSON string.
    attrs = {
        "format_version": FORMAT_VERSION,
        "bayes_fl": json.dumps(
            {
                "version": __version__,
                "summary": summary,
                "student": scalars,
                "values": model.activation.values,
                "teacher_intercept": stack.last.intercept,
            }
        ),
        "verdict": "converged"
        if summary["converged"]
        else "NOT CONVERGED: " + "; ".join(summary["reasons"]),
        "label": summary["label"],
        "error_interval": np.array(summary["error_interval"], float),
        "interval_note": summary["interval_note"],
    }
    if origins := summary["diagnostics"].get("origins"):
        attrs |= {"chain_origins": ", ".join(origins), "diagnostics_note": _SHORT_CHAINS}
    datasets = {
        name: _with_coordinates(xr.Dataset(variables)) for name, variables in groups.items()
    }
    datasets["posterior"].attrs = attrs
    return netcdf_content(datasets | workflow)


def _with_dims(name: str, values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    if values.ndim == 3 and name in _THIRD_DIMS:
        return ("chain", "draw", _THIRD_DIMS[name]), values
    return _DIMS[values.ndim], values


def _with_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    """Features count from 1, as in v_i = i^-beta."""
    return dataset.assign_coords(
        {
            dim: np.arange(size) + (dim in ("feature", "unit", "layer"))
            for dim, size in dataset.sizes.items()
        }
    )


def read(path: Path, activation: ActivationLike | None) -> dict[str, Any]:
    """The fields of the stored `Posterior`."""
    tree = read_groups(path, "a posterior saved by bayes-fl", "bayes_fl")
    attrs = tree["posterior"].attrs
    require_version(path, attrs.get("format_version"), FORMAT_VERSION)
    stored = json.loads(attrs["bayes_fl"])
    summary = stored["summary"]
    del summary["features_found"]  # derived from the draws
    problem, student = summary["settings"]["problem"], summary["settings"].get("student", {})
    assumed = (
        student | {"remove_linear": problem["remove_linear"]}
        if "activation" in student
        else problem
    )
    function = _activation(assumed, stored.get("values"), activation)

    def array(group: str, name: Any) -> np.ndarray:
        return tree[group][name].to_numpy()

    constant = tree["constant_data"].data_vars
    inputs = InputLaw(
        **{
            name: array("constant_data", f"input_{name}")
            for name in _INPUT_DIMS
            if f"input_{name}" in constant
        }
    )
    true = function if assumed is problem else _activation(problem, None, None)
    widths, likelihood = tuple(problem.get("inner", ())), problem.get("likelihood", GAUSSIAN.name)
    inner = tuple(
        array("constant_data", f"teacher_inner_{index + 1}") for index in range(len(widths))
    )
    rows, readouts = array("constant_data", "teacher_rows"), array("constant_data", "readout")
    last = Network(rows, readouts, true, intercept=stored.get("teacher_intercept", 0.0))
    teacher = stacked(inner, last, get_likelihood(likelihood), problem["noise_var"])
    model = KnownModel(
        function,
        array("predictor", "readout"),
        linear_last=summary["collapsed_features"] > 0,
        likelihood=get_likelihood(student.get("likelihood", likelihood)),
        inner=widths,
        **stored["student"],
    )
    groups = ("posterior", "across_chains", "sample_stats")
    if not widths:
        summary.pop("layer_overlaps", None)
    bounds = summary.pop("error_bounds", None)
    numbers = {
        name: np.array(summary[name], float)[()]
        for name in summary
        if "overlaps" in name or "error" in name
    }
    # The first release stored no interval, and weighed no states.
    interval, note = monte_carlo_interval(float(numbers["error"]), float(numbers["error_se"]))
    return {
        "interval_note": note,
        "mixed": summary["converged"],  # a file without it is of long chains
        "error_bounds": bounds and tuple(np.array(bounds, float).tolist()),
        **{name: value for name, value in summary.items() if name not in Verdict().fields()},
        **numbers,
        "error_interval": tuple(map(float, numbers.get("error_interval", interval))),
        "verdict": Verdict.from_fields(summary),
        "_draws": {
            str(name): array(group, name) for group in groups for name in tree[group].data_vars
        },
        "_reservoir": array("predictor", "weights"),
        "_model": model,
        "_workflow": {
            name: group
            for name, group in tree.items()
            if name not in (*groups, "predictor", "constant_data")
        },
        "_teacher": with_inputs(teacher, inputs),
    }


def _activation(
    problem: dict[str, Any], values: str | None, given: ActivationLike | None
) -> Activation:
    """Opening a file never imports the module that it names."""
    name = problem["activation"]
    if given is not None or is_built_in(name):
        activation = get_activation(name if given is None else given, problem["remove_linear"])
        if (activation.fingerprint or activation.name) != problem.get(
            "fingerprint", name
        ) or values not in (
            None,
            activation.values,
        ):
            raise InputError(
                f"The posterior is of the activation {name!r}, and the one given differs from it."
            )
        return activation

    def missing(z: object) -> None:
        raise InputError(
            f"To predict, give the activation {name!r} again: Posterior.load(path, activation=...)."
        )

    return Activation(name, missing)
